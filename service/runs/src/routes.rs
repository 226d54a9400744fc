//! Says which pool a run goes to. Only whoever starts the server decides that.

use std::str::FromStr;

use stackwire_config::names;
use stackwire_store::DEFAULT_POOL;

use crate::access::{Place, Scope};

#[derive(Clone, Debug)]
pub struct Route {
    scope: Scope,
    pool: String,
}

/// `STACK/DEPLOYMENT=POOL` or `STACK=POOL`, with globs on the left.
impl FromStr for Route {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const EXPECTED: &str = "expected STACK/DEPLOYMENT=POOL, such as `shop/prod-*=production`";

        let (pattern, pool) = text.split_once('=').ok_or(EXPECTED)?;
        names::check("pool", pool)?;
        Ok(Self { scope: pattern.parse().map_err(|_| EXPECTED)?, pool: pool.to_owned() })
    }
}

/// In each list the first that matches counts.
#[derive(Clone, Debug, Default)]
pub struct Routes {
    /// For runs whose plan cannot be applied. They come before the others.
    pub plans: Vec<Route>,
    pub all: Vec<Route>,
}

impl Routes {
    pub(crate) fn pool_of(&self, stack: &str, deployment: &str, only_plans: bool) -> &str {
        let mut routes = if only_plans { &self.plans[..] } else { &[] }.iter().chain(&self.all);
        let route = routes.find(|route| route.scope.covers(Place::Deployment(stack, deployment)));
        route.map_or(DEFAULT_POOL, |route| &route.pool)
    }

    pub(crate) fn pools(&self) -> impl Iterator<Item = &str> {
        self.plans.iter().chain(&self.all).map(|route| route.pool.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_match_counts_and_plans_look_at_their_own_routes_first() {
        let parse = |texts: &[&str]| texts.iter().map(|text| text.parse().unwrap()).collect();
        let routes = Routes { plans: parse(&["shop=reviews"]), all: parse(&["*/prod-*=prod", "{shop,blog}=web"]) };
        let asked =
            [("shop", "prod-eu", false), ("shop", "prod-eu", true), ("blog", "dev", true), ("wiki", "dev", false)];
        let pools = asked.map(|(stack, deployment, only_plans)| routes.pool_of(stack, deployment, only_plans));
        assert_eq!(pools, ["prod", "reviews", "web", "default"]);
        assert_eq!(routes.pool_of("shop", "", true), "reviews");
    }

    #[test]
    fn a_route_that_could_match_nothing_is_refused() {
        for text in ["shop", "shop=", "=pool", "shop/=pool", "a/b/c=pool", "shop =pool", "[=pool", "shop=a/b"] {
            assert!(text.parse::<Route>().is_err(), "{text}");
        }
    }
}
