# The built-in provider needs no `stackwire init`, and its objects exist only in the state.
required_providers {
  terraform = {
    source = "terraform.io/builtin/terraform"
  }
}

provider "terraform" "this" {}

variable "name" {
  description = "Who to greet."
  type        = string
}

component "greeting" {
  source    = "./greeting"
  inputs    = { name = var.name }
  providers = { terraform = provider.terraform.this }
}

output "message" {
  type  = string
  value = component.greeting.message
}
