//! The `warchain` command.

/// glibc keeps what each thread once freed, so a busy server would grow to twice the size.
#[cfg(feature = "jemalloc")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> std::process::ExitCode {
    warchain_cli::main()
}
