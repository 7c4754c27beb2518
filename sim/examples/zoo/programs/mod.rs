//! The programs. Each file has its hosts, a strategy for their input, and one property.

pub(crate) mod early_ack;
pub(crate) mod early_write;
pub(crate) mod failed_opcode;
pub(crate) mod in_progress;
pub(crate) mod last_byte;
pub(crate) mod reconnect;
pub(crate) mod relaxed_ordering;
pub(crate) mod repeated_add;
pub(crate) mod send_credit;
pub(crate) mod shared_buffer;
pub(crate) mod shared_counter;
pub(crate) mod shared_queue;
pub(crate) mod silent_doorbell;
pub(crate) mod skipped_round;
pub(crate) mod torn_record;
pub(crate) mod two_queues;
