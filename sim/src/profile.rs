//! The kinds of device that a world can have.

/// A device's limits, and its choices where the specification leaves one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile(pub(crate) muslin_fabric::Profile);

impl Profile {
    /// The names that [`Self::named`] knows.
    pub const NAMES: &'static [&'static str] = &["strict", "typical"];

    /// The least that is promised, because a friendly NIC hides bugs.
    ///
    /// By seed, sources are read late, the packets of one write land in any order, queue pairs
    /// overtake each other, and a write overtakes an unfenced read. Undefined completion fields
    /// hold junk, a region's two keys differ, and queues are exactly as large as asked.
    pub fn strict() -> Self {
        Self(muslin_fabric::Profile::STRICT)
    }

    /// The specification's statuses, with prompt placement in order, and queues rounded up to a
    /// power of two.
    pub fn typical() -> Self {
        Self(muslin_fabric::Profile::TYPICAL)
    }

    /// The same device on an InfiniBand link, where a path needs a LID and its route is optional.
    #[must_use]
    pub fn on_infiniband(mut self) -> Self {
        self.0.infiniband = true;
        self
    }

    /// The built-in profile with this name.
    pub fn named(name: &str) -> Option<Self> {
        [Self::strict(), Self::typical()].into_iter().find(|profile| profile.name() == name)
    }

    /// What the profile is called.
    pub fn name(&self) -> &str {
        self.0.name
    }
}

impl Default for Profile {
    fn default() -> Self {
        Self::strict()
    }
}
