use crate::prelude::*;

/// Print a script that completes commands and flags in a shell
#[derive(Parser)]
#[command(after_help = examples(&[
    "warchain completions bash > ~/.local/share/bash-completion/completions/warchain",
]))]
pub(crate) struct Arguments {
    /// The shell
    shell: clap_complete::Shell,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        // Into memory first, since `generate` panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut (invocation.definition)(), "warchain", &mut script);
        output.write_data(&script)
    }
}
