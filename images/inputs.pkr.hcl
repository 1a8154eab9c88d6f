# What goes into an image, what is checked of it, and how the image is labelled.
locals {
  dist     = abspath(coalesce(var.dist, "${path.root}/../dist"))
  programs = { any = ["nodeup", "protokube"], worker = ["nodeup"], control-plane = ["protokube"] }[var.role]
  build    = jsondecode(file("${local.dist}/build.json"))

  texts = {
    for name, source in {
      "provision.sh"      = "${path.root}/provision.sh"
      "nodeupconfig.yaml" = var.nodeup_config
      "user-data"         = var.user_data
    } : name => abspath(source) if source != null
  }
  uploads = merge(local.texts, { for name in local.programs : name => "${local.dist}/${name}" })

  # An alias can name a key in every region. An empty key stands for the account's default.
  kms_alias = length(regexall("^alias/", var.kms_key_id == null ? "" : var.kms_key_id)) > 0 ? var.kms_key_id : ""
  kms_key   = lookup(var.region_kms_key_ids, var.region, var.kms_key_id == null ? "" : var.kms_key_id)
  copy_keys = { for region in distinct(var.ami_regions) : region => lookup(var.region_kms_key_ids, region, local.kms_alias) if region != var.region }
  is_shared = length(var.ami_users) + length(var.ami_org_arns) > 0
  problems = compact(concat(
    [
      for name in local.programs : lookup(lookup(local.build, "arch", {}), name, "") == var.arch ? "" :
      "${name} is not an executable for ${var.arch}, according to ${local.dist}/build.json. Use the release for ${var.arch}, or set dist"
    ],
    [
      for region, key in merge(local.copy_keys, { (var.region) = local.kms_key }) :
      "EC2 does not share an image under the default KMS key. Name your own for ${region} in kms_key_id or region_kms_key_ids"
      if local.is_shared && contains(["", "alias/aws/ebs"], key)
    ],
    [
      var.ssh_interface == "private_ip" && length(var.ssh_source_cidrs) == 0 ? "With ssh_interface=private_ip, set ssh_source_cidrs" : "",
      var.nodeup_config == null && (var.user_data != null || length(var.images) > 0) ? "user_data and images need nodeup_config" : "",
      var.nodeup_config != null && var.role == "control-plane" ? "With role=control-plane there is no nodeup to bake nodeup_config" : "",
    ],
  ))

  inputs_hash = sha256(jsonencode([
    var.role, var.distribution, var.arch, var.source_ami, var.volume_size, sort(var.images),
    [for name in local.programs : split(" ", file("${local.dist}/${name}.sha256"))[0]],
    { for name, source in local.texts : name => sha256(file(source)) },
    { for name in fileset(abspath("${path.root}/../systemd"), "**") : name => sha256(file(abspath("${path.root}/../systemd/${name}"))) },
  ]))
  kubernetes_versions = var.nodeup_config == null ? [] : flatten(regexall("(?mi)^KubernetesVersion: *[\"']?v?([\\w.+-]+)", file(abspath(var.nodeup_config))))
  kops_versions       = var.user_data == null ? [] : flatten(regexall("/v?(\\d+\\.\\d+\\.\\d+[\\w.-]*)/(?:linux/\\w+/nodeup|nodeup-linux-)", file(abspath(var.user_data))))

  facts = {
    for key, value in {
      role               = var.role
      distribution       = var.distribution
      arch               = var.arch
      version            = local.build.version
      commit             = local.build.commit
      inputs-hash        = local.inputs_hash
      contents           = var.contents
      kubernetes-version = concat(local.kubernetes_versions, [""])[0]
      kops-version       = concat(var.kops_version == null ? [] : [var.kops_version], local.kops_versions, [""])[0]
    } : key => value if value != null && value != ""
  }
  tags = merge({ Name = local.name }, var.tags, { for key, value in local.facts : "nodeboot/${key}" => value })
  # `nodeboot images` reads this, because an image's tags are hidden from the accounts that it is shared with.
  description = join(" ", compact([
    "nodeboot version=${local.build.version}",
    var.contents == null ? "" : "contents=${var.contents}",
    var.source_ami == null ? "" : "source=${var.region}/${var.source_ami}",
  ]))
}
