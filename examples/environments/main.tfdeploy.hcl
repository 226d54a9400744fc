locals {
  domain = "example.com"
}

deployment_auto_approve "additive" {
  check {
    condition = context.plan.changes.remove == 0
    reason    = "The plan removes ${context.plan.changes.remove} of the site's replicas."
  }
}

# Its plans apply unattended, unless they remove something.
deployment_group "preview" {
  auto_approve_checks = [deployment_auto_approve.additive]
}

# Its plans wait for a person. They apply one at a time, and the first failure stops the rest.
deployment_group "production" {
  failure_tolerance = 0
}

deployment "staging" {
  inputs           = { domain = "staging.${local.domain}" }
  deployment_group = deployment_group.preview
}

deployment "eu" {
  inputs           = { domain = "eu.${local.domain}", replicas = 2 }
  deployment_group = deployment_group.production
}

deployment "us" {
  inputs           = { domain = "us.${local.domain}", replicas = 3 }
  deployment_group = deployment_group.production
}

# Other stacks in the same store read this through an `upstream_input` block.
publish_output "production_hosts" {
  value = concat(deployment.eu.hosts, deployment.us.hosts)
}
