variable "domain" {
  type = string
}

variable "replicas" {
  type = number
}

resource "terraform_data" "replica" {
  count = var.replicas
  input = "web-${count.index}.${var.domain}"
}

output "hosts" {
  value = terraform_data.replica[*].output
}
