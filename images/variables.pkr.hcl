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
  description = "For the build instance, to bake assets that have s3:// URLs."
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
