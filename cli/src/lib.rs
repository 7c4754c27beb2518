//! The muslin command.
