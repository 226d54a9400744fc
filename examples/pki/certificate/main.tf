terraform {
  required_providers {
    tls   = { source = "hashicorp/tls" }
    local = { source = "hashicorp/local" }
  }
}

variable "path" {
  description = "The files' path, without an extension."
  type        = string
}

variable "dns_names" {
  type = list(string)
}

variable "authority_certificate" {
  type = string
}

variable "authority_key" {
  type      = string
  sensitive = true
}

resource "tls_private_key" "this" {
  algorithm   = "ECDSA"
  ecdsa_curve = "P256"
}

resource "tls_cert_request" "this" {
  private_key_pem = tls_private_key.this.private_key_pem
  dns_names       = var.dns_names

  subject {
    common_name = var.dns_names[0]
  }
}

resource "tls_locally_signed_cert" "this" {
  cert_request_pem      = tls_cert_request.this.cert_request_pem
  ca_cert_pem           = var.authority_certificate
  ca_private_key_pem    = var.authority_key
  validity_period_hours = 24 * 90
  early_renewal_hours   = 24 * 30
  allowed_uses          = ["digital_signature", "server_auth"]
}

resource "local_file" "certificate" {
  filename        = "${var.path}.pem"
  content         = tls_locally_signed_cert.this.cert_pem
  file_permission = "0644"
}

resource "local_sensitive_file" "key" {
  filename        = "${var.path}.key"
  content         = tls_private_key.this.private_key_pem
  file_permission = "0600"
}

output "file" {
  value = local_file.certificate.filename
}
