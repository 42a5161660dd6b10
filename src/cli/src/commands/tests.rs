use std::path::Path;

use regex_lite::Regex;

use super::*;

/// The `warchain` commands in a shell script, each as its words.
fn commands_in(script: &str) -> Vec<Vec<String>> {
    let command = Regex::new(r"(?m)(?:^ *|\| |\$\()(warchain .*)").unwrap();
    let word = Regex::new(r#"(?:[^\s'"]+|'[^']*'|"[^"]*")+"#).unwrap();
    Vec::from_iter(command.captures_iter(script).map(|line| {
        let words = word.find_iter(&line[1]).map(|it| it.as_str().replace(['\'', '"'], ""));
        words.take_while(|it| !it.starts_with(['#', '|', '>', '<', '&'])).collect()
    }))
}

#[test]
fn the_help_lists_every_command_on_one_line_under_its_task() {
    definition().debug_assert();
    let help = definition().render_help().to_string();
    for (heading, entries) in GROUPS {
        let group = help.split("\n\n").find(|it| it.starts_with(heading.trim())).unwrap();
        let names = group.lines().skip(1).flat_map(|line| line.split_whitespace().next());
        assert!(names.eq(entries.iter().map(|it| it.name)), "{group}");
        assert!(group.lines().all(|line| line.len() <= 100), "{group}");
    }
}

#[test]
fn every_command_and_subcommand_has_examples_that_parse() {
    const KEY: &str = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a";
    const ID: &str = "QmYwAPJzv5CZsnA625s3Xf2nemtYgPpHdWEz79ojWnPbdG";
    let address = format!("/ip4/192.0.2.1/tcp/4737/p2p/{ID}");
    let values = [("NEW_KEY", KEY), ("KEY", KEY), ("CHAIN", ID), ("ID", ID), ("ADDRESS", &address)];
    let fill =
        |word: &String| values.iter().fold(word.clone(), |word, (name, value)| word.replace(name, value));
    let mut unchecked = Vec::from_iter(definition().get_subcommands().cloned());
    while let Some(command) = unchecked.pop() {
        let examples = commands_in(&command.get_after_help().unwrap_or_default().to_string());
        assert!(examples.iter().flatten().any(|it| it == command.get_name()), "{command} has no example");
        for words in examples {
            parse(words.iter().map(fill)).unwrap_or_else(|error| panic!("{words:?}: {error}"));
        }
        unchecked.extend(command.get_subcommands().cloned());
    }
}

#[test]
fn every_command_in_the_docs_exists() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let (mut paths, mut checked) = (vec![project.join("docs"), project.join("README.md")], 0);
    while let Some(path) = paths.pop() {
        paths.extend(path.read_dir().into_iter().flatten().map(|it| it.unwrap().path()));
        if path.extension().is_none_or(|it| it != "md") {
            continue;
        }
        let page = std::fs::read_to_string(&path).unwrap().replace("\\\n", " ");
        let scripts = page.split("```sh\n").skip(1).flat_map(|block| block.split("```").next());
        // Only a shell knows what an array stands for. Another test runs the guides that have one.
        for words in scripts.flat_map(commands_in).filter(|it| !it.iter().any(|word| word.contains("[@]"))) {
            // A placeholder such as CID is not a valid value. Nothing else may be wrong.
            let error = parse(&words).err().filter(|it| it.kind() != ErrorKind::ValueValidation);
            assert!(error.is_none_or(|it| !it.use_stderr()), "{}: {words:?}", path.display());
            checked += 1;
        }
    }
    assert!(checked > 70, "only {checked} commands were found");
}
