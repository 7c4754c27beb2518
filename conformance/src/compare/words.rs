//! Programs and their results, in words.

use std::fmt::{self, Display, Formatter};

use super::program::{Address, Buffer, Id, Memory, Request, Setup, Shape, Step, Verb};
use super::trace::{Answer, Done, Seen};

fn joined<T: Display>(items: &[T], separator: &str) -> String {
    items.iter().map(T::to_string).collect::<Vec<_>>().join(separator)
}

/// Adds the remarks that apply.
fn remarks<T: Display>(
    f: &mut Formatter<'_>,
    remarks: impl IntoIterator<Item = (bool, T)>,
) -> fmt::Result {
    remarks
        .into_iter()
        .filter(|(applies, _)| *applies)
        .try_for_each(|(_, remark)| write!(f, ", {remark}"))
}

/// Only what is not plain.
impl Display for Setup {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let plain = Self::PLAIN;
        write!(f, "{} queue pairs A and B", self.service)?;
        remarks(
            f,
            [
                (!self.is_datagram(), format!("MTU {}", self.mtu)),
                (self.signal_all, "sq_sig_all".into()),
                (self.shared_receives, "an SRQ each".into()),
                (self.window != plain.window, format!("windows of type {}", self.window)),
                (self.rnr_retry != plain.rnr_retry, format!("rnr_retry {}", self.rnr_retry)),
                (self.first_psn != plain.first_psn, format!("first PSN {:#x}", self.first_psn)),
                (self.psn_skew != 0, format!("A's PSN off by {:+}", self.psn_skew)),
                (self.read_depth != plain.read_depth, format!("max_rd_atomic {}", self.read_depth)),
                (!self.b_serves_reads, "max_dest_rd_atomic 0 at B".into()),
                (!self.b_forbids.is_empty(), format!("no {} at B", self.b_forbids)),
                (self.b_state != plain.b_state, format!("B in {}", self.b_state)),
            ],
        )
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Post(end, chain) => write!(f, "{end:?} posts {}", joined(chain, "; then ")),
            Self::Receive(end, chain) => {
                write!(f, "{end:?} posts a receive of {}", joined(chain, "; then one of "))
            }
            Self::Bind { end, memory, length, access } => {
                write!(
                    f,
                    "{end:?} binds its window to {length} bytes of its {memory}, for {access}"
                )
            }
            Self::Move(end, state) => write!(f, "{end:?} moves to {state}"),
            Self::Deregister(end) => write!(f, "{end:?} deregisters its spare region"),
            Self::Reconnect => write!(f, "both are reset, and connect again"),
        }
    }
}

impl Display for Request {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.verb)?;
        if self.verb != Verb::Invalidate {
            write!(f, " of {}", self.local)?;
        }
        if self.verb.aims() {
            write!(f, " at byte {} of the peer's {}", self.target().start, self.remote)?;
        } else if self.verb.revokes() {
            write!(f, " for the {}", self.remote)?;
        }
        remarks(
            f,
            [
                (self.address == Address::OwnKey, "with bit 31 of the Q_Key set"),
                (self.address == Address::WrongKey, "with a wrong Q_Key"),
                (self.address == Address::WrongNumber, "to a wrong queue pair"),
                (!self.signaled, "unsignalled"),
                (self.fenced, "fenced"),
                (self.solicited, "solicited"),
            ],
        )
    }
}

impl Display for Verb {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Send => "SEND",
            Self::SendWithImmediate => "SEND_WITH_IMM",
            Self::SendWithInvalidate => "SEND_WITH_INV",
            Self::Write => "RDMA_WRITE",
            Self::WriteWithImmediate => "RDMA_WRITE_WITH_IMM",
            Self::Read => "RDMA_READ",
            Self::CompareSwap => "ATOMIC_CMP_AND_SWP",
            Self::FetchAdd => "ATOMIC_FETCH_AND_ADD",
            Self::Invalidate => "LOCAL_INV",
        })
    }
}

impl Display for Buffer {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.shape {
            Shape::Entries(1) => write!(f, "{} bytes", self.length)?,
            Shape::Entries(count) => write!(f, "{} bytes over {count} entries", self.length)?,
            Shape::Inline => return write!(f, "{} inline bytes", self.length),
            Shape::TooManyEntries => return write!(f, "one entry too many"),
            Shape::TooMuchInline => return write!(f, "one inline byte too many"),
            Shape::PastMtu => return write!(f, "one byte more than the port's MTU"),
        }
        if self.memory == Memory::Main { Ok(()) } else { write!(f, " in its {}", self.memory) }
    }
}

impl Display for Memory {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Main => "region",
            Self::Spare => "spare region",
            Self::Bare => "region with no access flags",
            Self::Foreign => "region of another domain",
            Self::BadKey => "region under a bad key",
            Self::PastEnd => "region, moved past its end",
            Self::Window => "window",
        })
    }
}

impl Display for Id {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.step() + 1, self.position() + 1)
    }
}

impl Display for Seen {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.answer {
            Answer::Accepted => {}
            Answer::Refused(0) => write!(f, "refused; ")?,
            Answer::Refused(position) => write!(f, "refused after {position}; ")?,
            Answer::LeftOut => write!(f, "left out; ")?,
        }
        self.completions.iter().try_for_each(|done| write!(f, "{done}; "))?;
        write!(f, "A in {}, B in {}", self.states[0], self.states[1])
    }
}

impl Display for Done {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.status.name() {
            Some(name) => write!(f, "{} {}", self.id, name.trim_start_matches("IBV_WC_"))?,
            None => write!(f, "{} status {}", self.id, self.status.code())?,
        }
        let whose =
            |is_right, right: &str, wrong: &str| if is_right { right } else { wrong }.to_owned();
        let details = [
            self.end.is_none().then(|| "on an unknown queue pair".to_owned()),
            self.opcode.map(|opcode| opcode.to_string()),
            self.length.map(|length| format!("{length} bytes")),
            self.immediate.map(|immediate| format!("immediate {immediate:#x}")),
            self.revoked_window
                .map(|right| whose(right, "revoking the window", "revoking another key")),
            self.from_peer.map(|right| whose(right, "from the peer", "from elsewhere")),
        ];
        let details: Vec<_> = details.into_iter().flatten().collect();
        if details.is_empty() { Ok(()) } else { write!(f, " ({})", details.join(", ")) }
    }
}
