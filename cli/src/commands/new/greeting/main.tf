variable "name" {
  type = string
}

resource "terraform_data" "message" {
  input = "Hello, ${var.name}!"
}

output "message" {
  value = terraform_data.message.output
}
