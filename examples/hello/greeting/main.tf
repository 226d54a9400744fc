variable "greeting" {
  type = string
}

variable "name" {
  type = string
}

resource "terraform_data" "message" {
  input = "${var.greeting}, ${var.name}!"
}

output "message" {
  value = terraform_data.message.output
}
