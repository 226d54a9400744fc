//! Says why a connection failed.

use std::error::Error;
use std::{io, iter};

use rustls::CertificateError::{
    Expired, ExpiredContext, NotValidForName, NotValidForNameContext, NotValidYet, NotValidYetContext,
};

/// The error and all that it wraps, outermost first.
pub fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    // The source of an I/O error skips the error that it wraps.
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(outer) => outer.get_ref().map(|inner| inner as &dyn Error),
        None => error.source(),
    })
}

/// The innermost cause, which is the one that says what happened.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

/// Gives nothing unless TLS itself failed, which another try does not mend. `setting` names the certificates to trust.
pub fn explain(error: &(dyn Error + 'static), setting: &str) -> Option<String> {
    Some(match causes(error).find_map(|cause| cause.downcast_ref())? {
        rustls::Error::InvalidCertificate(problem) => match problem {
            Expired | ExpiredContext { .. } => "its certificate has expired".to_owned(),
            NotValidYet | NotValidYetContext { .. } => "its certificate is not valid yet".to_owned(),
            NotValidForName | NotValidForNameContext { .. } => "its certificate is for another host name".to_owned(),
            _ => format!("its certificate is not trusted; name it, or its authority's, in {setting}"),
        },
        rustls::Error::InvalidMessage(_) => "it does not speak TLS on that port".to_owned(),
        other => format!("the TLS handshake failed: {other}"),
    })
}
