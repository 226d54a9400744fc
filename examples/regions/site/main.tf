variable "region" {
  type = string
}

resource "terraform_data" "site" {
  input = "https://${var.region}.example.com"
}

output "url" {
  value = terraform_data.site.output
}
