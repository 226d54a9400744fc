# Every construct of the native syntax, in the proportions of a published module.
variable "subnets" {
  description = "The subnets to create, by name. Each gets a route table of its own."
  type = map(object({
    cidr   = string
    public = optional(bool, false)
  }))
  default = {}

  validation {
    condition     = alltrue([for subnet in var.subnets : can(cidrhost(subnet.cidr, 0))])
    error_message = "Each \"cidr\" must be a valid prefix."
  }
}

/* A comment
   of two lines. */
locals {
  create = var.create && !var.paused || length(var.subnets) > 0 // either will do
  public = { for name, subnet in var.subnets : subnet.zone => name... if subnet.public }
  size   = (var.large ? 2.5e1 : -3) * 4 % 7
  ids    = concat(aws_subnet.this[*].id, aws_subnet.old.*.id, [var.extra.0]...)
  script = <<-EOT
    #!/bin/sh
    %{ for name in var.names ~}
    echo "${upper(name)}" $${HOME}
    %{ endfor ~}
  EOT
}

resource "aws_subnet" "this" {
  for_each = local.create ? var.subnets : {}

  vpc_id     = try(aws_vpc.this[0].id, null)
  cidr_block = var.subnets[each.key].cidr
  account    = provider::aws::arn_parse(var.role)["account_id"]
  zones = [
    "a",
    "b",
  ]
  tags = merge(
    var.tags,
    { "Name" = "${var.name}-%{if each.value.public}public%{else}private%{endif}", (var.key) : true },
  )

  timeouts { create = "5m" }
  lifecycle {}
}
