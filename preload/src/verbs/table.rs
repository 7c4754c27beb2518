//! A process's objects of one kind, by the names that it gave them.

use std::collections::hash_map::Entry;

use muslin::Errno;
use muslin_fabric::NicId;
use rustc_hash::FxHashMap;

/// The context that an object was made from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Owner {
    pub(super) context: u64,
    pub(super) nic: NicId,
}

pub(super) struct Table<T>(FxHashMap<u64, (Owner, T)>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T> Table<T> {
    pub(super) fn entry(&self, name: u64) -> Result<(Owner, &T), Errno> {
        self.0.get(&name).map(|(owner, object)| (*owner, object)).ok_or(Errno::EINVAL)
    }

    pub(super) fn get(&self, name: u64) -> Result<&T, Errno> {
        self.entry(name).map(|(_, object)| object)
    }

    /// The name 0 stands for none.
    pub(super) fn get_if_named(&self, name: u64) -> Result<Option<&T>, Errno> {
        (name != 0).then(|| self.get(name)).transpose()
    }

    pub(super) fn get_mut(&mut self, name: u64) -> Result<&mut T, Errno> {
        self.0.get_mut(&name).map(|(_, object)| object).ok_or(Errno::EINVAL)
    }

    pub(super) fn owner(&self, name: u64) -> Result<Owner, Errno> {
        self.entry(name).map(|(owner, _)| owner)
    }

    pub(super) fn create(
        &mut self,
        name: u64,
        owner: Owner,
        make: impl FnOnce() -> Result<T, Errno>,
    ) -> Result<&T, Errno> {
        match self.0.entry(name) {
            Entry::Vacant(place) if name != 0 => Ok(&place.insert((owner, make()?)).1),
            _ => Err(Errno::EINVAL),
        }
    }

    pub(super) fn destroy(
        &mut self,
        name: u64,
        release: impl FnOnce(&T) -> Result<(), Errno>,
    ) -> Result<(), Errno> {
        release(self.get(name)?).map(|()| drop(self.0.remove(&name)))
    }

    /// Takes out all that were made from `context`.
    pub(super) fn take_all(&mut self, context: u64) -> impl Iterator<Item = T> {
        self.0
            .extract_if(move |_, (owner, _)| owner.context == context)
            .map(|(_, (_, object))| object)
    }

    pub(super) fn find(&self, context: u64, is_it: impl Fn(&T) -> bool) -> Option<u64> {
        let mut all = self.0.iter();
        all.find(|(_, (owner, object))| owner.context == context && is_it(object))
            .map(|(name, _)| *name)
    }

    pub(super) fn names(&self) -> Vec<(u64, NicId)> {
        self.0.iter().map(|(name, (owner, _))| (*name, owner.nic)).collect()
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.values_mut().map(|(_, object)| object)
    }
}
