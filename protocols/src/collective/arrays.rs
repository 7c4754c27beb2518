//! The array level of the calls.

use std::fmt;

use muslin::Reduction;

use super::call::{Call, Collective};
use super::{
    Array, ArrayMut, Buffer, CollectiveErrorKind as Kind, Communicator, Library, Result, Scalar,
};

/// A communicator's calls on [`Array`]s, which are copied through a buffer of its context.
///
/// Two arrays of one size must have one shape. A whole has one part for each rank: it adds a first
/// axis to the part's shape, or multiplies its first axis, or is flat. A call that fails leaves its
/// arrays as they were.
pub struct Arrays<'a, L: Library>(pub(super) &'a mut Communicator<L>);

impl<L: Library> Arrays<'_, L> {
    /// Combines every rank's source into the root's destination. The other ranks' are not touched,
    /// so they may be empty.
    #[track_caller]
    pub fn reduce<T: Scalar>(
        self,
        source: &(impl Array<Element = T> + ?Sized),
        destination: &mut (impl ArrayMut<Element = T> + ?Sized),
        reduction: Reduction,
        root: usize,
    ) -> Result<()> {
        self.between(Collective::Reduce { root }, Some(reduction), source, destination)
    }

    /// Combines every rank's array into the root's.
    #[track_caller]
    pub fn reduce_in_place(
        self,
        array: &mut (impl ArrayMut + ?Sized),
        reduction: Reduction,
        root: usize,
    ) -> Result<()> {
        self.in_place(Collective::Reduce { root }, Some(reduction), array)
    }

    /// Combines every rank's source into each one's destination.
    #[track_caller]
    pub fn all_reduce<T: Scalar>(
        self,
        source: &(impl Array<Element = T> + ?Sized),
        destination: &mut (impl ArrayMut<Element = T> + ?Sized),
        reduction: Reduction,
    ) -> Result<()> {
        self.between(Collective::AllReduce, Some(reduction), source, destination)
    }

    /// Combines every rank's array into each one's.
    #[track_caller]
    pub fn all_reduce_in_place(
        self,
        array: &mut (impl ArrayMut + ?Sized),
        reduction: Reduction,
    ) -> Result<()> {
        self.in_place(Collective::AllReduce, Some(reduction), array)
    }

    /// Combines every rank's whole, and gives each rank its part.
    #[track_caller]
    pub fn reduce_scatter<T: Scalar>(
        self,
        whole: &(impl Array<Element = T> + ?Sized),
        part: &mut (impl ArrayMut<Element = T> + ?Sized),
        reduction: Reduction,
    ) -> Result<()> {
        self.between(Collective::ReduceScatter, Some(reduction), whole, part)
    }

    /// Combines every rank's whole. Each rank gets its own part, and keeps the rest as it was.
    #[track_caller]
    pub fn reduce_scatter_in_place(
        self,
        whole: &mut (impl ArrayMut + ?Sized),
        reduction: Reduction,
    ) -> Result<()> {
        self.in_place(Collective::ReduceScatter, Some(reduction), whole)
    }

    /// Copies the root's source to every destination. The other ranks' sources are not read, so
    /// they may be empty.
    #[track_caller]
    pub fn broadcast<T: Scalar>(
        self,
        source: &(impl Array<Element = T> + ?Sized),
        destination: &mut (impl ArrayMut<Element = T> + ?Sized),
        root: usize,
    ) -> Result<()> {
        self.between(Collective::Broadcast { root }, None, source, destination)
    }

    /// Copies the root's array to every other rank's.
    #[track_caller]
    pub fn broadcast_in_place(
        self,
        array: &mut (impl ArrayMut + ?Sized),
        root: usize,
    ) -> Result<()> {
        self.in_place(Collective::Broadcast { root }, None, array)
    }

    /// Copies each rank's part into every rank's whole.
    #[track_caller]
    pub fn all_gather<T: Scalar>(
        self,
        part: &(impl Array<Element = T> + ?Sized),
        whole: &mut (impl ArrayMut<Element = T> + ?Sized),
    ) -> Result<()> {
        self.between(Collective::AllGather, None, part, whole)
    }

    /// Copies each rank's own part of its whole to every other rank's.
    #[track_caller]
    pub fn all_gather_in_place(self, whole: &mut (impl ArrayMut + ?Sized)) -> Result<()> {
        self.in_place(Collective::AllGather, None, whole)
    }

    #[track_caller]
    fn between<T: Scalar>(
        self,
        collective: Collective,
        reduction: Option<Reduction>,
        source: &(impl Array<Element = T> + ?Sized),
        destination: &mut (impl ArrayMut<Element = T> + ?Sized),
    ) -> Result<()> {
        let (ranks, rank) = (self.0.count(), self.0.rank());
        let (from, to) = (source.shape(), destination.shape());
        let (source, destination) = (source.elements(), destination.elements_mut());
        let source = source.ok_or_else(|| not_contiguous("source"));
        let destination = destination.ok_or_else(|| not_contiguous("destination"));
        let (fit, source, destination) = match collective {
            Collective::Reduce { root } if rank != root => (Ok(()), source, Ok(&mut [][..])),
            Collective::Broadcast { root } if rank != root => (Ok(()), Ok(&[][..]), destination),
            Collective::ReduceScatter => (fit(&to, &from, ranks), source, destination),
            Collective::AllGather => (fit(&from, &to, ranks), source, destination),
            _ => (alike(&from, &to), source, destination),
        };
        let checked = source.and_then(|source| Ok((source, destination?, fit?)));
        let (source, destination, ()) = self.0.context().noted(collective.name(), checked)?;

        let count = match collective {
            Collective::Reduce { .. } | Collective::AllGather => source.len(),
            _ => destination.len(),
        };
        let (from, to) =
            (self.staged(source)?, self.0.context().allocate(size_of_val(destination))?);
        let call = Call::new(collective, count, T::TYPE, reduction);
        self.0.run(call, Some(from.at(0)), Some(to.at(0)))?;
        to.read(0, destination)
    }

    #[track_caller]
    fn in_place<T: Scalar>(
        self,
        collective: Collective,
        reduction: Option<Reduction>,
        array: &mut (impl ArrayMut<Element = T> + ?Sized),
    ) -> Result<()> {
        let has_parts = matches!(collective, Collective::ReduceScatter | Collective::AllGather);
        let (parts, shape) = (if has_parts { self.0.count() } else { 1 }, array.shape());
        let elements = array.elements_mut().ok_or_else(|| not_contiguous("array"));
        let checked = elements.and_then(|elements| Ok((elements, divides(&shape, parts)?)));
        let (elements, ()) = self.0.context().noted(collective.name(), checked)?;

        let (buffer, count) = (self.staged(elements)?, elements.len() / parts);
        let own = self.0.rank() * count * size_of::<T>();
        let (from, to) = match collective {
            Collective::ReduceScatter => (0, own),
            Collective::AllGather => (own, 0),
            _ => (0, 0),
        };
        let call = Call::new(collective, count, T::TYPE, reduction);
        self.0.run(call, Some(buffer.at(from)), Some(buffer.at(to)))?;
        buffer.read(0, elements)
    }

    #[track_caller]
    fn staged<T: Scalar>(&self, elements: &[T]) -> Result<Buffer<L>> {
        let buffer = self.0.context().allocate(size_of_val(elements))?;
        buffer.write(0, elements)?;
        Ok(buffer)
    }
}

fn not_contiguous(role: &str) -> super::CollectiveError {
    Kind::NotContiguous.because(format_args!(
        "the {role} is not contiguous in row-major order; copy it, as with `as_standard_layout()`"
    ))
}

fn size(shape: &[usize]) -> usize {
    shape.iter().product()
}

fn alike(source: &[usize], destination: &[usize]) -> Result<()> {
    let kind = if size(source) == size(destination) { Kind::Shape } else { Kind::Size };
    let why = format_args!("the source has shape {source:?}, and the destination {destination:?}");
    if source == destination { Ok(()) } else { Err(kind.because(why)) }
}

fn fit(part: &[usize], whole: &[usize], ranks: usize) -> Result<()> {
    let kind = match whole {
        _ if size(part).checked_mul(ranks) != Some(size(whole)) => Kind::Size,
        [_] => return Ok(()),
        [_, rest @ ..] if rest == part || Some(rest) == part.get(1..) => return Ok(()),
        _ if whole == part => return Ok(()),
        _ => Kind::Shape,
    };
    Err(kind.because(format_args!("shape {whole:?} is not {ranks} parts of shape {part:?}")))
}

fn divides(whole: &[usize], parts: usize) -> Result<()> {
    let kind = match whole.first().unwrap_or(&1) {
        first if first.is_multiple_of(parts) => return Ok(()),
        _ if size(whole).is_multiple_of(parts) => Kind::Shape,
        _ => Kind::Size,
    };
    Err(kind.because(format_args!("the first axis of shape {whole:?} is not {parts} equal parts")))
}

impl<L: Library> fmt::Debug for Arrays<'_, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Arrays").field(self.0).finish()
    }
}
