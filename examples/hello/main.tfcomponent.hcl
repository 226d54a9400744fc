# Two components and only the built-in provider, so it needs no network and no `init`.

required_providers {
  terraform = {
    source = "terraform.io/builtin/terraform"
  }
}

provider "terraform" "this" {}

variable "name" {
  description = "Who to greet."
  type        = string
  default     = "world"
}

variable "greetings" {
  description = "How to greet, by language."
  type        = map(string)
  default = {
    en = "Hello"
    fr = "Bonjour"
  }
}

component "guest" {
  source    = "./guest"
  inputs    = { name = var.name }
  providers = { terraform = provider.terraform.this }
}

# The guest's name is not known until that component is applied. Stackwire plans around it.
component "greeting" {
  for_each = var.greetings

  source = "./greeting"
  inputs = {
    greeting = each.value
    name     = component.guest.name
  }
  providers = { terraform = provider.terraform.this }
}

output "messages" {
  type  = map(string)
  value = { for language, greeting in component.greeting : language => greeting.message }
}
