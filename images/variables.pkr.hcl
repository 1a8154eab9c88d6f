variable "role" {
  type        = string
  default     = "any"
  description = "any: nodeup and protokube. worker: nodeup alone. control-plane: protokube, beside kOps's nodeup."
  validation {
    condition     = contains(["any", "worker", "control-plane"], var.role)
    error_message = "The role must be any, worker or control-plane."
  }
}

variable "distribution" {
  type    = string
  default = "ubuntu-24.04"
  validation {
    condition     = contains(["ubuntu-22.04", "ubuntu-24.04", "debian-12", "debian-13", "al2023"], var.distribution)
    error_message = "The distribution must be ubuntu-22.04, ubuntu-24.04, debian-12, debian-13 or al2023."
  }
}

variable "arch" {
  type    = string
  default = "amd64"
  validation {
    condition     = contains(["amd64", "arm64"], var.arch)
    error_message = "The arch must be amd64 or arm64."
  }
}

variable "region" {
  type    = string
  default = env("AWS_REGION")
}

variable "dist" {
  type        = string
  default     = null
  description = "The folder of the executables, built for this arch. Default: the repository's dist."
}

variable "nodeup_config" {
  type        = string
  default     = null
  description = "An instance group's nodeupconfig.yaml, whose assets and packages are baked in."
}

variable "user_data" {
  type        = string
  default     = null
  description = "The group's user data, from which kOps's own nodeup is baked in. It needs nodeup_config."
}

variable "images" {
  type        = list(string)
  default     = []
  description = "Further container images to bake, such as the CNI's. It needs nodeup_config."
  validation {
    condition     = can(regex("^([a-zA-Z0-9][a-zA-Z0-9_./:@-]*,)*$", join("", formatlist("%s,", var.images))))
    error_message = "Each image must be a reference, such as example.com/team/name:tag."
  }
}

variable "bake_timeout" {
  type        = string
  default     = "10m"
  description = "For each download, the packages, and the container images."
  validation {
    condition     = can(regex("^([1-9][0-9]*[hms])+$", var.bake_timeout))
    error_message = "The bake_timeout must be a duration, such as 45m."
  }
}

variable "kops_version" {
  type        = string
  default     = null
  description = "For the image's tags and the manifest. Default: the version that user_data names."
}

variable "contents" {
  type        = string
  default     = null
  description = "Set by `nodeboot images`, which tells by it whether the image is stale."
}

variable "tags" {
  type        = map(string)
  default     = {}
  description = "Further tags for the image, its snapshot, and the build instance and its volume."
}

variable "ami_users" {
  type        = list(string)
  default     = []
  description = "The accounts that may launch the image. It needs kms_key_id."
  validation {
    condition     = can(regex("^([0-9]{12},)*$", join("", formatlist("%s,", var.ami_users))))
    error_message = "Each of ami_users must be an account's id of 12 digits."
  }
}

variable "ami_org_arns" {
  type        = list(string)
  default     = []
  description = "The organizations that may launch the image. It needs kms_key_id."
  validation {
    condition     = can(regex("^(arn:[^,]+:organization/o-[a-z0-9]+,)*$", join("", formatlist("%s,", var.ami_org_arns))))
    error_message = "Each of ami_org_arns must be an organization's ARN."
  }
}

variable "ami_regions" {
  type        = list(string)
  default     = []
  description = "Further regions to copy the image to."
}

variable "region_kms_key_ids" {
  type        = map(string)
  default     = {}
  description = "The key in each region, where kms_key_id is no alias that they all have. Unused regions are ignored."
}

variable "manifest" {
  type        = string
  default     = "nodeboot-manifest.json"
  description = "The file to which each build adds its image's ids and versions."
}

variable "instance_type" {
  type        = string
  default     = null
  description = "Of the build instance. Default: t3.medium, or t4g.medium for arm64."
}

variable "ssh_interface" {
  type        = string
  default     = null
  description = "public_ip, private_ip or session_manager. Default: the public address, if the subnet gives one."
  validation {
    condition     = contains(["public_ip", "private_ip", "session_manager"], coalesce(var.ssh_interface, "public_ip"))
    error_message = "The ssh_interface must be public_ip, private_ip or session_manager."
  }
}

variable "source_ami" {
  type        = string
  default     = null
  description = "Default: the publisher's latest image of the distribution."
}

variable "volume_size" {
  type        = number
  default     = null
  description = "Of the root volume, in GiB. Default: that of the source image."
}

variable "root_device_name" {
  type        = string
  default     = null
  description = "Of a source_ami whose root device is not named as the distribution's is."
}

variable "instance_profile" {
  description = "For the build instance: for session_manager, and to bake from s3:// URLs or ECR."
  type        = string
  default     = null
}

variable "subnet_id" {
  type    = string
  default = null
}

variable "kms_key_id" {
  type        = string
  default     = null
  description = "The key of the root volume. Default: the account's key for EBS."
}

variable "ssh_username" {
  type        = string
  default     = null
  description = "Default: the distribution's usual user."
}

variable "ssh_source_cidrs" {
  type        = list(string)
  default     = []
  description = "From where Packer reaches the build instance. Default: the public address of the machine that runs Packer."
}

variable "ec2_endpoint" {
  type    = string
  default = null
}

variable "ssh_host" {
  type    = string
  default = null
}

variable "ssh_private_key_file" {
  type    = string
  default = null
}
