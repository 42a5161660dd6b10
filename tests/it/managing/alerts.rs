//! Alerts by e-mail, and those that must not be sent.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::watches::{Hook, wait_for_success, watch};
use super::*;
use crate::crawler::site::{Site, html};

fn site_with_an_edit() -> (Site, Arc<AtomicBool>) {
    let is_edited = Arc::<AtomicBool>::default();
    let edited = is_edited.clone();
    (
        Site::new(move |hit| {
            html(page(if edited.load(Relaxed) { "It costs nine." } else { "It costs five." }, &hit.path))
        }),
        is_edited,
    )
}

/// Turns its first client away, and returns all that the second one says.
fn receive_mail(listener: &TcpListener) -> String {
    listener.accept().unwrap().0.write_all(b"421 Busy\r\n").unwrap();
    let (mut stream, mut said, mut is_data) = (listener.accept().unwrap().0, String::new(), false);
    stream.write_all(b"220 mail.example\r\n").unwrap();
    for line in BufReader::new(stream.try_clone().unwrap()).lines().map(Result::unwrap) {
        said += &format!("{line}\n");
        let answer = match line.split(' ').next().unwrap() {
            "." if is_data => return stream.write_all(b"250 Taken\r\n").map(|()| said).unwrap(),
            _ if is_data => continue,
            "EHLO" => "250-mail.example\r\n250 AUTH PLAIN",
            "AUTH" => "235 Welcome",
            "DATA" => "354 Go on",
            _ => "250 OK",
        };
        is_data = line == "DATA";
        write!(stream, "{answer}\r\n").unwrap();
    }
    panic!("the mail broke off: {said}");
}

#[test]
fn an_edit_is_sent_by_e_mail_once_the_mail_server_takes_it() {
    let ((site, is_edited), place, listener) =
        (site_with_an_edit(), Place::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let arguments = [&*site.url, "--interval", "0.5", "--email", "desk@paper.example"];
    place.run(&[&["watch", "add", "--allow-private"], &arguments[..]].concat()).exits(2).says("smtp_url");
    place.configure(&format!(
        "smtp_url = 'smtp://robot@{}'\nsmtp_from = 'Archive <alerts@paper.example>'\nsmtp_password_file = 'mail'\n",
        listener.local_addr().unwrap()
    ));
    place.write("repo/mail", "pass word\r\n");
    place
        .run(&["watch", "add", &site.url, "--allow-private", "--email", "a@b.example\r\nBcc: c@d.example"])
        .exits(2)
        .says("is not an e-mail address");
    watch(&place, &arguments);
    let _server = place.serve(&[]);
    wait_for_success(&place);
    let receiver = std::thread::spawn(move || receive_mail(&listener));
    is_edited.store(true, Relaxed);
    wait_until("the mail has come", || receiver.is_finished());
    let said = receiver.join().unwrap();
    assert!(said.contains(&data_encoding::BASE64.encode(b"\0robot\0pass word")), "{said}");
    let mail = said.replace("=\n", "");
    for part in [
        "RCPT TO:<desk@paper.example>",
        "Subject: [warchain] edited: http",
        "costs [five]. Work",
        "costs [nine]. Work",
        "/diff?before",
    ] {
        assert!(mail.contains(part), "{part} is not in {mail}");
    }
}

#[test]
fn no_words_leave_of_a_page_that_is_withheld_while_its_alert_waits() {
    let ((site, is_edited), place, is_up) = (site_with_an_edit(), Place::new(), Arc::<AtomicBool>::default());
    let up = is_up.clone();
    let (hook, lost) = (Hook::new(move || up.load(Relaxed)), Hook::new(|| false));
    let [blocked, other] = ["blocked", "other"].map(|it| format!("{}/{it}", site.url));
    watch(&place, &[&blocked, "--interval", "0.5", "--webhook", &hook.site.url]);
    watch(&place, &[&other, "--interval", "0.5", "--webhook", &lost.site.url]);
    let server = place.serve(&[]);
    wait_for_success(&place);
    is_edited.store(true, Relaxed);
    wait_until("both alerts wait, and say why", || {
        column(&place.rows(&["watch", "alerts"]), "failure") == ["it answers with status 503"; 2]
    });
    assert_eq!(server.stop(), 0);
    place.json(&["access", "block", &blocked]);
    is_up.store(true, Relaxed);
    let _server = place.serve(&[]);
    let waiting =
        eventually("one alert is left", || Some(place.rows(&["watch", "alerts"])).filter(|it| it.len() == 1));
    assert_eq!((hook.calls().len(), &waiting[0]["to"]), (0, &json!(lost.site.url)));
    place.json(&["watch", "alerts", "--discard", text(&waiting[0]["id"])]);
    assert_eq!(place.rows(&["watch", "alerts"]).len(), 0);
    place.json(&["access", "rm", &blocked]);
    wait_until("the alert comes once the rule is gone", || hook.calls().len() == 1);
    let changed = watch(&place, &[&blocked, "--interval", "5"]);
    assert!(changed["warnings"].to_string().contains("alerts no longer go to"), "{changed}");
    place.run(&["watch", "add", "news"]).exits(2).says("is not a web address");
}
