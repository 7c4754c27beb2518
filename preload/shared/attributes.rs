//! The structs of libibverbs that hold no pointer. The shim passes them on as they are.

use super::plain::plain;

plain! {
    /// `ibv_sge`.
    struct Sge {
        addr: u64,
        length: u32,
        lkey: u32,
    }

    /// `ibv_wc`.
    struct Wc {
        wr_id: u64,
        status: u32,
        opcode: u32,
        vendor_err: u32,
        byte_len: u32,
        imm_data: u32,
        qp_num: u32,
        src_qp: u32,
        wc_flags: u32,
        pkey_index: u16,
        slid: u16,
        sl: u8,
        dlid_path_bits: u8,
        padding: [u8; 2],
    }

    /// `ibv_ah_attr`, with its `ibv_global_route` spread out.
    struct AhAttr {
        dgid: [u8; 16],
        flow_label: u32,
        sgid_index: u8,
        hop_limit: u8,
        traffic_class: u8,
        route_padding: u8,
        dlid: u16,
        sl: u8,
        src_path_bits: u8,
        static_rate: u8,
        is_global: u8,
        port_num: u8,
        padding: u8,
    }

    /// `ibv_qp_cap`.
    #[derive(Debug)]
    struct QpCap {
        max_send_wr: u32,
        max_recv_wr: u32,
        max_send_sge: u32,
        max_recv_sge: u32,
        max_inline_data: u32,
    }

    /// `ibv_qp_attr`, up to `rate_limit`, which older programs lack.
    struct QpAttr {
        qp_state: u32,
        cur_qp_state: u32,
        path_mtu: u32,
        path_mig_state: u32,
        qkey: u32,
        rq_psn: u32,
        sq_psn: u32,
        dest_qp_num: u32,
        qp_access_flags: u32,
        cap: QpCap,
        ah_attr: AhAttr,
        alt_ah_attr: AhAttr,
        pkey_index: u16,
        alt_pkey_index: u16,
        en_sqd_async_notify: u8,
        sq_draining: u8,
        max_rd_atomic: u8,
        max_dest_rd_atomic: u8,
        min_rnr_timer: u8,
        port_num: u8,
        timeout: u8,
        retry_cnt: u8,
        rnr_retry: u8,
        alt_port_num: u8,
        alt_timeout: u8,
        padding: u8,
    }

    /// `ibv_srq_attr`.
    struct SrqAttr {
        max_wr: u32,
        max_sge: u32,
        srq_limit: u32,
    }

    /// `ibv_gid_entry`.
    struct GidEntry {
        gid: [u8; 16],
        gid_index: u32,
        port_num: u32,
        gid_type: u32,
        ndev_ifindex: u32,
    }

    /// `ibv_port_attr`, as far as its oldest form goes.
    struct PortAttr {
        state: u32,
        max_mtu: u32,
        active_mtu: u32,
        gid_tbl_len: u32,
        port_cap_flags: u32,
        max_msg_sz: u32,
        bad_pkey_cntr: u32,
        qkey_viol_cntr: u32,
        pkey_tbl_len: u16,
        lid: u16,
        sm_lid: u16,
        lmc: u8,
        max_vl_num: u8,
        sm_sl: u8,
        subnet_timeout: u8,
        init_type_reply: u8,
        active_width: u8,
        active_speed: u8,
        phys_state: u8,
        link_layer: u8,
        flags: u8,
    }

    /// `ibv_device_attr`.
    struct DeviceAttr {
        fw_ver: [u8; 64],
        node_guid: u64,
        sys_image_guid: u64,
        max_mr_size: u64,
        page_size_cap: u64,
        vendor_id: u32,
        vendor_part_id: u32,
        hw_ver: u32,
        max_qp: i32,
        max_qp_wr: i32,
        device_cap_flags: u32,
        max_sge: i32,
        max_sge_rd: i32,
        max_cq: i32,
        max_cqe: i32,
        max_mr: i32,
        max_pd: i32,
        max_qp_rd_atom: i32,
        max_ee_rd_atom: i32,
        max_res_rd_atom: i32,
        max_qp_init_rd_atom: i32,
        max_ee_init_rd_atom: i32,
        atomic_cap: u32,
        max_ee: i32,
        max_rdd: i32,
        max_mw: i32,
        max_raw_ipv6_qp: i32,
        max_raw_ethy_qp: i32,
        max_mcast_grp: i32,
        max_mcast_qp_attach: i32,
        max_total_mcast_qp_attach: i32,
        max_ah: i32,
        max_fmr: i32,
        max_map_per_fmr: i32,
        max_srq: i32,
        max_srq_wr: i32,
        max_srq_sge: i32,
        max_pkeys: u16,
        local_ca_ack_delay: u8,
        phys_port_cnt: u8,
        padding: u32,
    }
}

/// `ibv_wr_opcode`.
pub(crate) mod opcode {
    pub(crate) const WRITE: u32 = 0;
    pub(crate) const WRITE_WITH_IMMEDIATE: u32 = 1;
    pub(crate) const SEND: u32 = 2;
    pub(crate) const SEND_WITH_IMMEDIATE: u32 = 3;
    pub(crate) const READ: u32 = 4;
    pub(crate) const COMPARE_SWAP: u32 = 5;
    pub(crate) const FETCH_ADD: u32 = 6;
    pub(crate) const INVALIDATE: u32 = 7;
    pub(crate) const BIND: u32 = 8;
    pub(crate) const SEND_WITH_INVALIDATE: u32 = 9;
}

/// `ibv_send_flags`.
pub(crate) mod send_flag {
    pub(crate) const FENCE: u32 = 1;
    pub(crate) const SIGNALED: u32 = 2;
    pub(crate) const SOLICITED: u32 = 4;
    pub(crate) const INLINE: u32 = 8;
}
