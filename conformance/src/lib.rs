//! The conformance suite that holds muslin's back ends to the same behaviour.
