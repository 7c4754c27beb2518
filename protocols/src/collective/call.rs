//! One collective call as data, and the checks that a rank can make of it alone.
#![allow(missing_docs, reason = "the hidden types")]

use std::fmt;

use muslin::{ElementType, Reduction};
use serde::{Deserialize, Serialize};

use super::library::Operands;
use super::{At, CollectiveErrorKind as Kind, Context, Library, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Collective {
    Reduce { root: usize },
    AllReduce,
    ReduceScatter,
    Broadcast { root: usize },
    AllGather,
}

impl Collective {
    pub fn name(self) -> &'static str {
        match self {
            Self::Reduce { .. } => "reduce",
            Self::AllReduce => "all_reduce",
            Self::ReduceScatter => "reduce_scatter",
            Self::Broadcast { .. } => "broadcast",
            Self::AllGather => "all_gather",
        }
    }

    fn root(self) -> Option<usize> {
        match self {
            Self::Reduce { root } | Self::Broadcast { root } => Some(root),
            _ => None,
        }
    }
}

/// All that the ranks must agree on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub collective: Collective,
    /// The elements of one rank's part.
    pub count: usize,
    element: u32,
    reduction: Option<u32>,
}

impl Call {
    pub(super) fn new(
        collective: Collective,
        count: usize,
        element: ElementType,
        reduction: Option<Reduction>,
    ) -> Self {
        Self {
            collective,
            count,
            element: element.code(),
            reduction: reduction.map(Reduction::code),
        }
    }

    pub fn element(self) -> ElementType {
        ElementType::from_code(self.element)
    }

    pub fn reduction(self) -> Option<Reduction> {
        self.reduction.map(Reduction::from_code)
    }

    pub(super) fn check<'a, L: Library>(
        self,
        (context, ranks, rank): (&Context<L>, usize, usize),
        source: Option<At<'a, L>>,
        destination: Option<At<'a, L>>,
    ) -> Result<Operands<'a, L::Memory>> {
        let Some(size) = self.element().size() else {
            return Err(Kind::Type.because(self.element()));
        };
        if let Some(unknown) = self.reduction().filter(|it| it.name().is_none()) {
            return Err(Kind::Reduction.because(unknown));
        }
        if let Some(root) = self.collective.root().filter(|root| *root >= ranks) {
            return Err(
                Kind::Root.because(format_args!("root {root} is not among the {ranks} ranks"))
            );
        }

        let (part, whole) = (Some(self.count), Some(self.count.saturating_mul(ranks)));
        let (source_count, destination_count) = match self.collective {
            Collective::Reduce { root } => (part, part.filter(|_| rank == root)),
            Collective::AllReduce => (part, part),
            Collective::ReduceScatter => (whole, part),
            Collective::Broadcast { root } => (part.filter(|_| rank == root), part),
            Collective::AllGather => (part, whole),
        };
        let checked = |role, at: Option<At<'a, L>>, count| match (at, count) {
            (_, None) => Ok(None),
            (None, _) => Err(Kind::Root.because(format_args!("the root needs a {role}"))),
            (Some(at), _) if at.buffer.context != *context => Err(Kind::Context
                .because(format_args!("the {role} is not of the communicator's context"))),
            (Some(at), Some(count)) => Ok(Some((at.buffer, at.range(role, count, size)?))),
        };
        let source = checked("source", source, source_count)?;
        let destination = checked("destination", destination, destination_count)?;

        if let (Some((from, read)), Some((to, written))) = (&source, &destination)
            && std::ptr::eq(*from, *to)
            && read.start.max(written.start) < read.end.min(written.end)
        {
            let own = rank * self.count * size;
            let (is_in_place, rule) = match self.collective {
                Collective::ReduceScatter => (
                    written.start == read.start + own,
                    "the destination is this rank's part of the source",
                ),
                Collective::AllGather => (
                    read.start == written.start + own,
                    "the source is this rank's part of the destination",
                ),
                _ => (read == written, "they are the same"),
            };
            if !is_in_place {
                return Err(Kind::Overlap.because(format_args!(
                    "the source (bytes {read:?}) overlaps the destination (bytes {written:?}); in \
                     place, {rule}"
                )));
            }
        }
        Ok(Operands {
            source: source.map(|(buffer, range)| (&buffer.memory, range.start)),
            destination: destination.map(|(buffer, range)| (&buffer.memory, range.start)),
        })
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({} x {}", self.collective.name(), self.count, self.element())?;
        if let Some(reduction) = self.reduction() {
            write!(f, ", {reduction}")?;
        }
        if let Some(root) = self.collective.root() {
            write!(f, ", root {root}")?;
        }
        f.write_str(")")
    }
}
