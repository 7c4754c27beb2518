//! muslin's tables against libibverbs's own constants and strings. No device is needed.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::io;

use muslin::backend::{AttributeMask, RawCompletion};
use muslin::{
    Access, CompletionOpcode, CompletionStatus, Errno, EventKind, GidType, Mtu, PortState,
    QueuePairState, QueuePairType, TransportType, WindowType,
};
use muslin_real::sys::{self, *};

// These take any number. rdma-sys's `ibv_event_type_str` takes a Rust enum, which cannot.
unsafe extern "C" {
    safe fn ibv_wc_status_str(status: u32) -> *const c_char;
    safe fn ibv_event_type_str(event: u32) -> *const c_char;
    safe fn ibv_port_state_str(state: u32) -> *const c_char;
}

fn text(string: *const c_char) -> String {
    // SAFETY: The `*_str` functions give static C strings.
    unsafe { CStr::from_ptr(string) }.to_str().unwrap().to_owned()
}

/// Asserts that the table's rows are these constants, by name and by number.
macro_rules! assert_rows {
    ($table:ident, $module:ident: $($name:ident)+) => {
        let rows: Vec<_> =
            $table::ALL.iter().map(|row| (row.name().unwrap(), i64::from(row.code()))).collect();
        assert_eq!(rows, [$((stringify!($name), $module::$name as i64)),+]);
    };
}

#[test]
fn completion_statuses_print_as_libibverbs_prints_them() {
    for code in (0..64).chain([u32::MAX]) {
        assert_eq!(CompletionStatus::from_code(code).to_string(), text(ibv_wc_status_str(code)));
    }
}

#[test]
fn events_print_as_libibverbs_prints_them() {
    for code in EventKind::ALL.iter().map(|kind| kind.code()).chain([1000, u32::MAX]) {
        assert_eq!(EventKind::from_code(code).to_string(), text(ibv_event_type_str(code)));
    }
}

#[test]
fn port_states_print_as_libibverbs_prints_them() {
    for state in PortState::ALL {
        // libibverbs adds "(NOP)" to the first.
        assert!(text(ibv_port_state_str(state.code())).starts_with(&state.to_string()), "{state}");
    }
}

#[test]
fn completions_have_the_numbers_of_the_header() {
    assert_rows!(CompletionStatus, ibv_wc_status:
        IBV_WC_SUCCESS IBV_WC_LOC_LEN_ERR IBV_WC_LOC_QP_OP_ERR IBV_WC_LOC_EEC_OP_ERR
        IBV_WC_LOC_PROT_ERR IBV_WC_WR_FLUSH_ERR IBV_WC_MW_BIND_ERR IBV_WC_BAD_RESP_ERR
        IBV_WC_LOC_ACCESS_ERR IBV_WC_REM_INV_REQ_ERR IBV_WC_REM_ACCESS_ERR IBV_WC_REM_OP_ERR
        IBV_WC_RETRY_EXC_ERR IBV_WC_RNR_RETRY_EXC_ERR IBV_WC_LOC_RDD_VIOL_ERR
        IBV_WC_REM_INV_RD_REQ_ERR IBV_WC_REM_ABORT_ERR IBV_WC_INV_EECN_ERR IBV_WC_INV_EEC_STATE_ERR
        IBV_WC_FATAL_ERR IBV_WC_RESP_TIMEOUT_ERR IBV_WC_GENERAL_ERR IBV_WC_TM_ERR
        IBV_WC_TM_RNDV_INCOMPLETE);
    assert_rows!(CompletionOpcode, ibv_wc_opcode:
        IBV_WC_SEND IBV_WC_RDMA_WRITE IBV_WC_RDMA_READ IBV_WC_COMP_SWAP IBV_WC_FETCH_ADD
        IBV_WC_BIND_MW IBV_WC_LOCAL_INV IBV_WC_RECV IBV_WC_RECV_RDMA_WITH_IMM);
    assert_eq!(RawCompletion::WITH_IMM, ibv_wc_flags::IBV_WC_WITH_IMM.0);
    assert_eq!(RawCompletion::WITH_INV, ibv_wc_flags::IBV_WC_WITH_INV.0);
    assert_eq!(RawCompletion::GRH, ibv_wc_flags::IBV_WC_GRH.0);
}

#[test]
fn events_have_the_numbers_of_the_header() {
    assert_rows!(EventKind, ibv_event_type:
        IBV_EVENT_CQ_ERR IBV_EVENT_QP_FATAL IBV_EVENT_QP_REQ_ERR IBV_EVENT_QP_ACCESS_ERR
        IBV_EVENT_COMM_EST IBV_EVENT_SQ_DRAINED IBV_EVENT_PATH_MIG IBV_EVENT_PATH_MIG_ERR
        IBV_EVENT_DEVICE_FATAL IBV_EVENT_PORT_ACTIVE IBV_EVENT_PORT_ERR IBV_EVENT_LID_CHANGE
        IBV_EVENT_PKEY_CHANGE IBV_EVENT_SM_CHANGE IBV_EVENT_SRQ_ERR IBV_EVENT_SRQ_LIMIT_REACHED
        IBV_EVENT_QP_LAST_WQE_REACHED IBV_EVENT_CLIENT_REREGISTER IBV_EVENT_GID_CHANGE
        IBV_EVENT_WQ_FATAL);
}

#[test]
fn devices_and_ports_have_the_numbers_of_the_header() {
    assert_rows!(TransportType, ibv_transport_type:
        IBV_TRANSPORT_UNKNOWN IBV_TRANSPORT_IB IBV_TRANSPORT_IWARP IBV_TRANSPORT_USNIC
        IBV_TRANSPORT_USNIC_UDP IBV_TRANSPORT_UNSPECIFIED);
    assert_rows!(PortState, ibv_port_state:
        IBV_PORT_NOP IBV_PORT_DOWN IBV_PORT_INIT IBV_PORT_ARMED IBV_PORT_ACTIVE
        IBV_PORT_ACTIVE_DEFER);
    assert_rows!(Mtu, ibv_mtu: IBV_MTU_256 IBV_MTU_512 IBV_MTU_1024 IBV_MTU_2048 IBV_MTU_4096);
    assert_rows!(GidType, sys: IBV_GID_TYPE_IB IBV_GID_TYPE_ROCE_V1 IBV_GID_TYPE_ROCE_V2);
}

#[test]
fn queue_pairs_have_the_numbers_of_the_header() {
    assert_rows!(QueuePairState, ibv_qp_state:
        IBV_QPS_RESET IBV_QPS_INIT IBV_QPS_RTR IBV_QPS_RTS IBV_QPS_SQD IBV_QPS_SQE IBV_QPS_ERR);
    assert_rows!(QueuePairType, ibv_qp_type: IBV_QPT_RC IBV_QPT_UC IBV_QPT_UD);
    assert_rows!(WindowType, ibv_mw_type: IBV_MW_TYPE_1 IBV_MW_TYPE_2);
}

/// Asserts that the flags are these constants, which have the same names after `$prefix`.
macro_rules! assert_flags {
    ($flags:ident, $prefix:literal, $module:ident: $($name:ident)+) => {
        let named = $flags::all().iter_names();
        let in_header = |name: &str| [$prefix, &name.replace("WINDOW", "MW")].concat();
        let flags: Vec<_> = named.map(|(name, flag)| (in_header(name), flag.bits())).collect();
        assert_eq!(flags, [$((stringify!($name).to_owned(), $module::$name.0)),+]);
    };
}

#[test]
fn flags_have_the_bits_of_the_header() {
    assert_flags!(Access, "IBV_ACCESS_", ibv_access_flags:
        IBV_ACCESS_LOCAL_WRITE IBV_ACCESS_REMOTE_WRITE IBV_ACCESS_REMOTE_READ
        IBV_ACCESS_REMOTE_ATOMIC IBV_ACCESS_MW_BIND IBV_ACCESS_RELAXED_ORDERING);
    assert_flags!(AttributeMask, "IBV_QP_", ibv_qp_attr_mask:
        IBV_QP_STATE IBV_QP_CUR_STATE IBV_QP_EN_SQD_ASYNC_NOTIFY IBV_QP_ACCESS_FLAGS
        IBV_QP_PKEY_INDEX IBV_QP_PORT IBV_QP_QKEY IBV_QP_AV IBV_QP_PATH_MTU IBV_QP_TIMEOUT
        IBV_QP_RETRY_CNT IBV_QP_RNR_RETRY IBV_QP_RQ_PSN IBV_QP_MAX_QP_RD_ATOMIC IBV_QP_MIN_RNR_TIMER
        IBV_QP_SQ_PSN IBV_QP_MAX_DEST_RD_ATOMIC IBV_QP_DEST_QPN);
}

#[test]
fn error_numbers_print_as_the_c_library_prints_them() {
    for errno in Errno::ALL {
        let expected = io::Error::from_raw_os_error(errno.code()).to_string();
        assert_eq!(format!("{errno} (os error {})", errno.code()), expected);
    }
}
