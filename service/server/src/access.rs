//! What each kind of caller may do.
//!
//! Invariant: a request that carries no role is refused, so a new transport is closed until it sets one.

use stackwire_proto::refusal::status;
use tonic::{Code, Request, Status};

/// Whatever authenticates a request puts its role among the request's extensions. Each role includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Viewer,
    Operator,
    /// The process that the service runs in, which may also name folders of this machine.
    Owner,
}

impl Role {
    pub(super) fn of<T>(request: &Request<T>) -> Result<Self, Status> {
        request.extensions().get().copied().ok_or_else(|| status(Code::Unauthenticated, "this call needs a token"))
    }

    pub(super) fn must_operate(self) -> Result<Self, Status> {
        if self < Self::Operator {
            return Err(status(Code::PermissionDenied, "this needs an operator's token, not a viewer's"));
        }
        Ok(self)
    }

    /// Decides by a call's name alone, before its message is read.
    pub(super) fn admit(self, method: &str) -> Result<Self, Status> {
        let only_reads = ["Get", "List", "Read", "Wait", "Watch"].iter().any(|start| method.starts_with(start));
        if only_reads { Ok(self) } else { self.must_operate() }
    }

    pub(super) fn may_read(self, show_sensitive: bool) -> Result<(), Status> {
        if show_sensitive && self < Self::Operator {
            return Err(status(Code::PermissionDenied, "sensitive values are shown only to operators"));
        }
        Ok(())
    }
}
