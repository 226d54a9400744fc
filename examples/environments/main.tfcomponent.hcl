# One stack, deployed three times. main.tfdeploy.hcl says how the copies differ, and which plans need a person.

required_providers {
  terraform = {
    source = "terraform.io/builtin/terraform"
  }
}

provider "terraform" "this" {}

variable "domain" {
  type = string
}

variable "replicas" {
  type    = number
  default = 1
}

component "site" {
  source    = "./site"
  inputs    = { domain = var.domain, replicas = var.replicas }
  providers = { terraform = provider.terraform.this }
}

output "hosts" {
  type  = list(string)
  value = component.site.hosts
}
