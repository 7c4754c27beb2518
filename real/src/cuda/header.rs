//! The text of the headers that kernels include.

use muslin::Status;
use muslin::log::Level;
use muslin_protocols::gpu::backend::HELD_MAX;

use super::ring::{FILE_NAME_MAX, LOG_LINES, MESSAGE_MAX};

macro_rules! files {
    ($($name:literal),+) => {
        [$((
            concat!("muslin/", $name, ".cuh"),
            include_str!(concat!("../../include/muslin/", $name, ".cuh")),
        )),+]
    };
}

/// Each header's path and text. A kernel includes `muslin/device.cuh`, which includes the rest.
///
/// [`compile`](super::compile) has them already. For nvcc, write them into a folder.
pub fn headers() -> Vec<(&'static str, String)> {
    let files = files!(
        "batch", "buffer", "device", "endpoint", "group", "ipc", "list", "log", "machine", "rc",
        "request"
    );
    let files = files.into_iter().map(|(path, text)| (path, text.to_owned()));
    files.chain([("muslin/tables.cuh", tables())]).collect()
}

fn tables() -> String {
    let rows = |row: fn(&Status) -> String| Status::ALL.iter().map(row).collect::<String>();
    let statuses = rows(|it| format!("    {it:?} = {},\n", it.code()));
    let strings = rows(|it| format!("    case Status::{it:?}: return {:?};\n", it.to_string()));
    let levels: String = Level::ALL.iter().map(|level| format!("    {level:?},\n")).collect();
    format!(
        "\
// Generated from the tables of muslin's Rust crates.
#pragma once

namespace muslin {{

// With the numbers of UCX's ucs_status_t. InProgress is not done.
enum class [[nodiscard]] Status : int {{
{statuses}}};

// Null for a number that is not in the table.
__device__ inline const char* to_string(Status status) {{
    switch (status) {{
{strings}    }}
    return nullptr;
}}

enum class LogLevel {{
{levels}}};

namespace detail {{

constexpr unsigned HELD_MAX = {HELD_MAX};
constexpr unsigned LOG_LINES = {LOG_LINES};
constexpr unsigned FILE_NAME_MAX = {FILE_NAME_MAX};
constexpr unsigned MESSAGE_MAX = {MESSAGE_MAX};

}} // namespace detail
}} // namespace muslin
"
    )
}
