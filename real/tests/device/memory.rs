//! Regions, and the memory behind them.

use std::ptr::NonNull;
use std::thread;

use muslin::log::Level;
use muslin::prelude::*;
use muslin::{Access, Errno, ErrorKind, RangeError, SendRequest};
use muslin_real::{RealMemoryRegion, sys};

use crate::Loopback;

#[test]
fn a_region_starts_zeroed_on_a_page() {
    let region = Loopback::new().domain.register(5000, Access::FULL).unwrap();
    assert_eq!(region.address() % rustix::param::page_size() as u64, 0);
    assert_eq!(region.read_to_vec(0, 5000).unwrap(), [0; 5000]);
}

#[test]
fn empty_and_absurd_lengths_are_refused() {
    let domain = Loopback::new().domain;
    assert_eq!(domain.register(0, Access::FULL).unwrap_err().errno(), Errno::EINVAL);
    for length in [1 << 60, isize::MAX as usize, usize::MAX] {
        let error = domain.register(length, Access::FULL).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfResources, "{error}");
    }
}

#[test]
fn access_bits_with_no_name_do_not_reach_the_device() {
    Loopback::new().domain.register(8, Access::from_bits_retain(u32::MAX)).unwrap();
}

#[test]
fn the_cpu_stays_inside_the_region() {
    let region = Loopback::new().domain.register(12, Access::FULL).unwrap();
    region.write(12, &[]).unwrap();
    region.write(11, &[1, 2]).unwrap_err();
    region.read(usize::MAX, &mut [0; 2]).unwrap_err();
    region.store_release(8, 1).unwrap_err();
    assert_eq!(region.load_acquire(4), Err(RangeError::Misaligned { offset: 4 }));
    region.store_release(0, 0x0102_0304_0506_0708).unwrap();
    assert_eq!(region.load_acquire(0), Ok(0x0102_0304_0506_0708));
    assert_eq!(region.read_to_vec(0, 8).unwrap(), 0x0102_0304_0506_0708_u64.to_ne_bytes());
}

#[test]
fn threads_that_write_neighbouring_bytes_do_not_undo_each_other() {
    let region = &Loopback::new().region;
    thread::scope(|scope| {
        for offset in [1, 4] {
            scope.spawn(move || {
                for value in (0..=u8::MAX).cycle().take(200_000) {
                    let mut found = [0; 3];
                    region.write(offset, &[value; 3]).unwrap();
                    region.read(offset, &mut found).unwrap();
                    assert_eq!(found, [value; 3]);
                }
            });
        }
    });
}

#[test]
fn the_nic_reaches_foreign_memory_at_an_odd_address() {
    let all = Loopback::new();
    let bytes = Box::leak(Box::new([0_u8; 8]));
    // SAFETY: The bytes are never freed, and not touched until the region is deregistered.
    let foreign =
        unsafe { all.domain.register_foreign(NonNull::from(&mut bytes[1..6]), Access::FULL) };
    let foreign = foreign.unwrap();
    all.region.write(0, b"hello").unwrap();
    let write = SendRequest::write(all.region.entry(0, 5), foreign.remote(0)).signaled();
    all.queue_pair.post_send(&write).unwrap();
    all.next_completion().result().unwrap();
    foreign.deregister().unwrap();
    assert_eq!(bytes, b"\0hello\0\0");
}

#[test]
fn memory_that_cannot_be_deregistered_is_leaked() {
    let all = Loopback::new();
    let capture = all.host.log().capture(Level::Error);
    let region = all.domain.register(8, Access::FULL).unwrap();
    region.write(0, b"still on").unwrap();
    let memory = region.as_ptr();
    break_handle(&region);
    drop(region.deregister().unwrap_err());
    assert_eq!(capture.text().matches("ibv_dereg_mr(").count(), 2, "once asked, once dropped");
    // SAFETY: That the memory was leaked is what is being tested.
    assert_eq!(unsafe { memory.as_ref() }, b"still on");
}

/// Makes the kernel refuse to deregister the region.
fn break_handle(region: &RealMemoryRegion) {
    let raw: *mut sys::ibv_mr = region.as_raw();
    // SAFETY: The region is live, and the handle is only a number for the kernel to look up.
    unsafe { (*raw).handle = u32::MAX >> 1 };
}
