terraform {
  required_providers {
    tls    = { source = "hashicorp/tls" }
    local  = { source = "hashicorp/local" }
    random = { source = "hashicorp/random" }
  }
}

variable "folder" {
  type = string
}

resource "random_pet" "name" {}

resource "tls_private_key" "this" {
  algorithm   = "ECDSA"
  ecdsa_curve = "P256"
}

resource "tls_self_signed_cert" "this" {
  private_key_pem       = tls_private_key.this.private_key_pem
  is_ca_certificate     = true
  validity_period_hours = 24 * 365
  allowed_uses          = ["cert_signing", "crl_signing"]

  subject {
    common_name = "Example authority ${random_pet.name.id}"
  }
}

resource "local_file" "certificate" {
  filename        = "${var.folder}/ca.pem"
  content         = tls_self_signed_cert.this.cert_pem
  file_permission = "0644"
}

output "certificate" {
  value = tls_self_signed_cert.this.cert_pem
}

output "key" {
  value     = tls_private_key.this.private_key_pem
  sensitive = true
}

output "file" {
  value = local_file.certificate.filename
}
