//! The `warchain` command.

/// glibc keeps what each thread once freed, so a busy server would grow to twice the size.
#[cfg(feature = "jemalloc")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// jemalloc reads its settings from this symbol. By default it keeps freed memory for ten seconds in each
/// arena, and that reserve grows with the archive.
#[cfg(feature = "jemalloc")]
#[expect(unsafe_code, reason = "only the name of the symbol; no code is unsafe")]
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_SETTINGS: &[u8; 19] = b"dirty_decay_ms:200\0";

fn main() -> std::process::ExitCode {
    warchain_cli::main()
}
