variable "regions" {
  type = set(string)
}

# Stands for a service that says which regions an account may use. Its output is unknown until it is applied.
resource "terraform_data" "account" {
  input = var.regions
}

output "regions" {
  value = terraform_data.account.output
}
