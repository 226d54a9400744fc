//! Functions that divide up IP networks.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};

use dashu_int::IBig;

use super::{Call, CallError, Function, Outcome, Param, define, string_list};
use crate::types::Type;

pub(super) fn table() -> Vec<Function> {
    let prefix = || Param::string("prefix");
    let newbits = || Param::number("newbits");
    vec![
        define("cidrhost", [prefix(), Param::number("hostnum")], Type::String, cidrhost),
        define("cidrnetmask", [prefix()], Type::String, cidrnetmask),
        define("cidrsubnet", [prefix(), newbits(), Param::number("netnum")], Type::String, cidrsubnet),
        define("cidrsubnets", [prefix()], Type::list(Type::String), cidrsubnets).variadic(newbits()),
    ]
}

#[derive(Clone, Copy)]
struct Network {
    first: u128,
    prefix_length: u32,
    /// 32 or 128.
    address_bits: u32,
}

/// The number whose lowest `count` bits are set.
fn low_bits(count: u32) -> u128 {
    u128::MAX.checked_shr(128 - count).unwrap_or(0)
}

/// Unlike the standard library, Terraform allows leading zeros everywhere, and never reads them as octal.
fn parse_digits(text: &str, radix: u32) -> Option<u32> {
    if text.starts_with('+') { None } else { u32::from_str_radix(text, radix).ok() }
}

fn parse_v4(text: &str) -> Option<Ipv4Addr> {
    let octets: Vec<u8> = text.split('.').map(|part| parse_digits(part, 10)?.try_into().ok()).collect::<Option<_>>()?;
    <[u8; 4]>::try_from(octets).ok().map(Ipv4Addr::from)
}

fn parse_v6(text: &str) -> Option<Ipv6Addr> {
    let without_zeros = |group: &str| match group {
        "" => Some(String::new()),
        _ if group.contains('.') => parse_v4(group).map(|address| address.to_string()),
        _ => parse_digits(group, 16).map(|number| format!("{number:x}")),
    };
    text.split(':').map(without_zeros).collect::<Option<Vec<String>>>()?.join(":").parse().ok()
}

impl Network {
    fn parse(text: &str) -> Option<Network> {
        let (address, length) = text.split_once('/')?;
        let (address, address_bits) = match parse_v4(address) {
            Some(address) => (address.to_bits().into(), 32),
            None => (parse_v6(address)?.to_bits(), 128),
        };
        let prefix_length = parse_digits(length, 10).filter(|length| *length <= address_bits)?;
        Some(Network { first: address & !low_bits(address_bits - prefix_length), prefix_length, address_bits })
    }

    fn of_call(call: &Call) -> Outcome<Network> {
        let text = call.str(0);
        let invalid = || CallError::at(0, format!("{text:?} is not a network in CIDR notation, such as 10.0.0.0/16"));
        Network::parse(text).ok_or_else(invalid)
    }

    fn host_bits(self) -> u32 {
        self.address_bits - self.prefix_length
    }

    fn last(self) -> u128 {
        self.first | low_bits(self.host_bits())
    }

    fn address(self, address: u128) -> String {
        match u32::try_from(address) {
            Ok(address) if self.address_bits == 32 => Ipv4Addr::from_bits(address).to_string(),
            _ => Ipv6Addr::from_bits(address).to_canonical().to_string(),
        }
    }

    /// The first subnet whose prefix is longer by the number in an argument.
    fn narrowed(self, call: &Call, index: usize) -> Outcome<Network> {
        let bits = call.count(index)?;
        let available_bits = self.host_bits();
        match u32::try_from(bits) {
            Ok(bits) if bits <= available_bits => Ok(Network { prefix_length: self.prefix_length + bits, ..self }),
            _ => Err(CallError::new(format!(
                "the prefix of {self} can grow by at most {available_bits} bits, not {bits}"
            ))),
        }
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An IPv4 network inside IPv6 is written as the IPv4 network.
        let is_mapped = Ipv6Addr::from_bits(self.first).to_ipv4_mapped().is_some();
        let length = if is_mapped { self.prefix_length.saturating_sub(96) } else { self.prefix_length };
        write!(f, "{}/{length}", self.address(self.first))
    }
}

fn whole_number(call: &Call, index: usize) -> Outcome<IBig> {
    call.number(index).to_integer().ok_or_else(|| CallError::at(index, "a whole number is required").safe_to_show())
}

fn fitting(number: &IBig, bits: u32) -> Option<u128> {
    u128::try_from(number).ok().filter(|number| *number <= low_bits(bits))
}

fn cidrhost(call: &Call) -> Outcome {
    let network = Network::of_call(call)?;
    let host = whole_number(call, 1)?;
    let from_start = if host < IBig::ZERO { &host + (IBig::ONE << network.host_bits() as usize) } else { host.clone() };
    let offset = fitting(&from_start, network.host_bits());
    let offset = offset.ok_or_else(|| CallError::new(format!("{network} has no host numbered {host}")))?;
    Ok(network.address(network.first | offset).into())
}

fn cidrnetmask(call: &Call) -> Outcome {
    let network = Network::of_call(call)?;
    if network.address_bits != 32 {
        return Err(CallError::at(0, "only an IPv4 network has a netmask").safe_to_show());
    }
    Ok(network.address(low_bits(32) ^ low_bits(network.host_bits())).into())
}

fn cidrsubnet(call: &Call) -> Outcome {
    let network = Network::of_call(call)?;
    let subnet = network.narrowed(call, 1)?;
    let number = whole_number(call, 2)?;
    let bits = subnet.prefix_length - network.prefix_length;
    let too_large = || CallError::at(2, format!("the new bits of the prefix cannot hold the subnet number {number}"));
    let offset = fitting(&number, bits).ok_or_else(too_large)?.checked_shl(subnet.host_bits()).unwrap_or(0);
    Ok(Network { first: network.first | offset, ..subnet }.to_string().into())
}

fn cidrsubnets(call: &Call) -> Outcome {
    let network = Network::of_call(call)?;
    let mut first_free = Some(network.first);
    let mut subnets = Vec::new();
    for index in 1..call.args.len() {
        if !(1..=32).contains(&call.int(index)?) {
            return Err(CallError::at(index, "the prefix must grow by 1 to 32 bits").safe_to_show());
        }
        let size = network.narrowed(call, index)?;
        let aligned = first_free.and_then(|free| free.checked_next_multiple_of(1 << size.host_bits()));
        let no_room = || CallError::new(format!("{network} has no room left for a /{}", size.prefix_length));
        let subnet = Network { first: aligned.filter(|first| *first <= network.last()).ok_or_else(no_room)?, ..size };
        first_free = subnet.last().checked_add(1);
        subnets.push(subnet.to_string());
    }
    Ok(string_list(subnets))
}
