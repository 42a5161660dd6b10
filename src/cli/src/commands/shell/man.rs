use clap_mangen::Man;
use warchain_store::IoContext;

use crate::prelude::*;

/// Write a man page for each command
#[derive(Parser)]
#[command(after_help = examples(&["warchain man ~/.local/share/man/man1"]))]
pub(crate) struct Arguments {
    /// The folder to write them in
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, _: &mut Output) -> Result<()> {
        std::fs::create_dir_all(&self.folder).context("create the folder", &self.folder)?;
        let mut command = (invocation.definition)().disable_help_subcommand(true);
        command.build();
        Ok(write_page(&command, None, &self.folder).context("write in", &self.folder)?)
    }
}

fn write_page(command: &clap::Command, parent: Option<&str>, folder: &Path) -> io::Result<()> {
    let man = Man::new(command.clone()).source(concat!("warchain ", env!("CARGO_PKG_VERSION")));
    let mut page = Vec::new();
    man.render(&mut page)?;
    let mut page = String::from_utf8_lossy(&page).replace(".SH EXTRA\n", ".SH NOTES\n");
    page.extend(parent.map(|parent| format!(".SH \"SEE ALSO\"\n.BR {parent} (1)\n")));
    std::fs::write(folder.join(man.get_filename()), page)?;
    let name = command.get_display_name().unwrap_or(command.get_name());
    command
        .get_subcommands()
        .filter(|it| !it.is_hide_set())
        .try_for_each(|it| write_page(it, Some(name), folder))
}
