//! The `warchain` command.

fn main() -> std::process::ExitCode {
    warchain::cli::main()
}
