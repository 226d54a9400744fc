variable "name" {
  type = string
}

resource "terraform_data" "guest" {
  input = title(var.name)
}

output "name" {
  value = terraform_data.guest.output
}
