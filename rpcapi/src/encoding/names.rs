//! Lets the objects that are read share their names, which saves memory and makes them quicker to compare.

use std::hash::Hash;

use foldhash::HashSet;
use stackwire_addrs::{ObjectAddr, ProviderAddr, Resource};

#[derive(Default)]
pub(super) struct Names {
    resources: HashSet<Resource>,
    providers: HashSet<ProviderAddr>,
}

impl Names {
    pub(super) fn share(&mut self, addr: &mut ObjectAddr, provider: &mut ProviderAddr) {
        share(&mut self.resources, &mut addr.instance.resource);
        share(&mut self.providers, provider);
    }
}

fn share<T: Clone + Eq + Hash>(seen: &mut HashSet<T>, name: &mut T) {
    match seen.get(name) {
        Some(first) => name.clone_from(first),
        None => _ = seen.insert(name.clone()),
    }
}
