# A certificate authority, and a certificate from it for each service, written to `out/`.
# The private keys are in the state and in those files: this is an example, not a way to keep keys.

required_providers {
  tls = {
    source  = "hashicorp/tls"
    version = "~> 4.0"
  }
  local = {
    source  = "hashicorp/local"
    version = "~> 2.5"
  }
  random = {
    source  = "hashicorp/random"
    version = "~> 3.6"
  }
}

provider "tls" "this" {}
provider "local" "this" {}
provider "random" "this" {}

variable "services" {
  description = "The DNS names of each service."
  type        = map(list(string))
  default = {
    api = ["api.example.test"]
    web = ["example.test", "www.example.test"]
  }
}

variable "folder" {
  description = "Where to write the certificates and keys."
  type        = string
  default     = "out"
}

component "authority" {
  source = "./authority"
  inputs = { folder = var.folder }
  providers = {
    tls    = provider.tls.this
    local  = provider.local.this
    random = provider.random.this
  }
}

component "certificate" {
  for_each = var.services

  source = "./certificate"
  inputs = {
    path                  = "${var.folder}/${each.key}"
    dns_names             = each.value
    authority_certificate = component.authority.certificate
    authority_key         = component.authority.key
  }
  providers = {
    tls   = provider.tls.this
    local = provider.local.this
  }
}

output "authority" {
  type  = string
  value = component.authority.file
}

output "certificates" {
  type  = map(string)
  value = { for service, certificate in component.certificate : service => certificate.file }
}
