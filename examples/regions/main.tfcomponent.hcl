# The sites to build are known only once the directory exists. The first round applies the directory and defers
# the sites; the second round plans and applies them. One `stackwire apply` does both.

required_providers {
  terraform = {
    source = "terraform.io/builtin/terraform"
  }
}

provider "terraform" "this" {}

variable "regions" {
  description = "The regions that the directory hands out."
  type        = set(string)
  default     = ["ap-south", "eu-west", "us-east"]
}

component "directory" {
  source    = "./directory"
  inputs    = { regions = var.regions }
  providers = { terraform = provider.terraform.this }
}

component "site" {
  for_each = component.directory.regions

  source    = "./site"
  inputs    = { region = each.value }
  providers = { terraform = provider.terraform.this }
}

output "urls" {
  type  = map(string)
  value = { for region, site in component.site : region => site.url }
}
