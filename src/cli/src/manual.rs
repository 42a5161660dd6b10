//! Shell completions and man pages, made from the same definitions as `--help`.

use std::io;
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;
use warchain_common::Result;
use warchain_store::IoContext;

use crate::args::Arguments;

pub(crate) fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "warchain", &mut script);
    script
}

pub(crate) fn write_pages(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).context("create the folder", folder)?;
    let mut command = Arguments::command().disable_help_subcommand(true);
    command.build();
    Ok(write_page(&command, None, folder).context("write in", folder)?)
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

#[cfg(test)]
mod tests {
    use clap::Parser;
    use clap::error::ErrorKind;
    use regex_lite::Regex;

    use super::*;

    #[test]
    fn every_command_in_the_docs_and_the_help_is_one_that_exists() {
        let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let pages = project.join("docs").read_dir().unwrap().map(|it| it.unwrap().path());
        let pages =
            pages.filter(|it| it.extension().is_some_and(|it| it == "md")).chain([project.join("README.md")]);
        let mut texts = Vec::from_iter(pages.map(|page| {
            let page = std::fs::read_to_string(page).unwrap().replace("\\\n", " ");
            String::from_iter(page.split("```sh\n").skip(1).flat_map(|block| block.split("```").next()))
        }));
        let mut commands = vec![Arguments::command()];
        while let Some(command) = commands.pop() {
            texts.extend(command.get_after_help().map(ToString::to_string));
            commands.extend(command.get_subcommands().cloned());
        }
        let (command, word) = (
            Regex::new(r"(?m)(?:^ *|\| |\$\()(warchain .*)").unwrap(),
            Regex::new(r#"(?:[^\s'"]+|'[^']*'|"[^"]*")+"#).unwrap(),
        );
        let mut checked = 0;
        for line in texts.iter().flat_map(|text| command.captures_iter(text)).map(|it| it[1].to_owned()) {
            let words = word.find_iter(&line).map(|it| it.as_str().replace(['\'', '"'], ""));
            // A placeholder such as CID is no value, and that is all that may be wrong.
            let fault =
                Arguments::try_parse_from(words.take_while(|it| !it.starts_with(['#', '|', '>', '<', '&'])))
                    .err();
            assert!(
                fault.as_ref().is_none_or(|it| it.kind() == ErrorKind::ValueValidation),
                "{line}: {fault:?}"
            );
            checked += 1;
        }
        assert!(checked > 100, "only {checked} commands were found");
    }
}
