locals {
  ubuntu = { owner = "099720109477", user = "ubuntu", root = "/dev/sda1" }
  debian = { owner = "136693071363", user = "admin", root = "/dev/xvda" }
  amazon = { owner = "137112412989", user = "ec2-user", root = "/dev/xvda" }
  base = {
    "ubuntu-22.04" = merge(local.ubuntu, { name = "ubuntu/images/hvm-ssd/ubuntu-jammy-22.04-${var.arch}-server-*" })
    "ubuntu-24.04" = merge(local.ubuntu, { name = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-${var.arch}-server-*" })
    "debian-12"    = merge(local.debian, { name = "debian-12-${var.arch}-*" })
    "debian-13"    = merge(local.debian, { name = "debian-13-${var.arch}-*" })
    "al2023"       = merge(local.amazon, { name = "al2023-ami-2023.*-kernel-6.12-${var.arch == "amd64" ? "x86_64" : "arm64"}" })
  }[var.distribution]

  # Not /tmp, which Debian 13 keeps in memory.
  staging = "/var/tmp/nodeboot"
  # Hardened images mount /tmp and /var/tmp noexec, so nothing there is run directly.
  by_shell = "sh -e '{{ .Path }}'"
  name     = "nodeboot-${var.role}-${var.distribution}-${var.arch}-${formatdate("YYYYMMDD-hhmmss", timestamp())}-${substr(uuidv4(), 0, 8)}"
  # Packer copies an image to a key of our choice only when it is told to encrypt it.
  has_region_keys = length(compact(values(local.copy_keys))) > 0
}

source "amazon-ebs" "nodeboot" {
  # Packer has no assertion that can read a file or two variables. This call fails at a problem, and quotes it.
  ami_name        = "${local.name}${join("", [for problem in local.problems : convert(problem, number)])}"
  ami_description = local.description
  region          = var.region
  subnet_id       = var.subnet_id
  instance_type   = coalesce(var.instance_type, var.arch == "amd64" ? "t3.medium" : "t4g.medium")

  iam_instance_profile = var.instance_profile

  tags            = local.tags
  snapshot_tags   = local.tags
  run_tags        = local.tags
  run_volume_tags = local.tags

  ami_users          = var.ami_users
  ami_org_arns       = var.ami_org_arns
  ami_regions        = keys(local.copy_keys)
  encrypt_boot       = local.has_region_keys ? true : null
  kms_key_id         = local.has_region_keys ? local.kms_key : null
  region_kms_key_ids = local.has_region_keys ? local.copy_keys : null

  source_ami = var.source_ami
  dynamic "source_ami_filter" {
    for_each = var.source_ami == null ? [local.base] : []
    content {
      filters     = { name = source_ami_filter.value.name, root-device-type = "ebs", virtualization-type = "hvm" }
      owners      = [source_ami_filter.value.owner]
      most_recent = true
    }
  }

  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  launch_block_device_mappings {
    device_name           = coalesce(var.root_device_name, local.base.root)
    volume_type           = "gp3"
    volume_size           = var.volume_size
    encrypted             = true
    kms_key_id            = local.kms_key
    delete_on_termination = true
  }

  ssh_interface               = var.ssh_interface
  associate_public_ip_address = var.ssh_interface == "public_ip" ? true : null

  ssh_username         = coalesce(var.ssh_username, local.base.user)
  ssh_host             = var.ssh_host
  ssh_private_key_file = var.ssh_private_key_file
  # Amazon Linux 2023 and newer Ubuntu refuse RSA keys signed with SHA-1.
  temporary_key_pair_type   = "ed25519"
  ssh_clear_authorized_keys = true
  # Left alone, Packer opens port 22 to the world.
  temporary_security_group_source_cidrs     = var.ssh_source_cidrs
  temporary_security_group_source_public_ip = length(var.ssh_source_cidrs) == 0 && var.ssh_interface != "session_manager" && var.ec2_endpoint == null

  custom_endpoint_ec2        = var.ec2_endpoint
  skip_credential_validation = var.ec2_endpoint != null
  skip_metadata_api_check    = var.ec2_endpoint != null
}

build {
  sources = ["source.amazon-ebs.nodeboot"]

  provisioner "shell" {
    execute_command = local.by_shell
    inline          = ["mkdir -m 700 ${local.staging}"]
  }

  provisioner "file" {
    source      = "${path.root}/../systemd"
    destination = "${local.staging}/"
  }

  dynamic "provisioner" {
    labels   = ["file"]
    for_each = local.uploads
    content {
      source      = provisioner.value
      destination = "${local.staging}/${provisioner.key}"
    }
  }

  provisioner "shell" {
    execute_command = local.by_shell
    inline = [
      "sudo env BAKE_TIMEOUT=${var.bake_timeout} bash ${local.staging}/provision.sh ${var.role} ${join(" ", var.images)}",
      # A snapshot also holds the blocks of deleted files, and these two may hold passwords.
      "find ${local.staging} -name nodeupconfig.yaml -exec shred -n 0 -z {} + -o -name user-data -exec shred -n 0 -z {} +",
      "rm -r ${local.staging}",
    ]
  }

  post-processor "manifest" {
    output      = var.manifest
    custom_data = merge(local.facts, { name = local.name })
  }
}
