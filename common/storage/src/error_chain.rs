//! Finds a typed error among the causes of another.

use std::error::Error;
use std::io;

/// The first error of type `T` in the chain that starts with `error`.
pub fn find_cause<'a, T: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a T> {
    std::iter::successors(Some(error), |error| direct_cause(*error)).find_map(|error| error.downcast_ref())
}

fn direct_cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    // The `source` of an `io::Error` skips the error that it wraps.
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_is_found_by_its_type_and_not_by_its_text() {
        let tls = rustls::Error::NoCertificatesPresented;
        let wrapped = io::Error::other(io::Error::other(tls.clone()));
        assert_eq!(find_cause(&wrapped), Some(&tls));
        assert_eq!(find_cause::<rustls::Error>(&io::Error::other(tls.to_string())), None);
    }
}
