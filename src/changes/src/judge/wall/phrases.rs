//! Phrases that walls use. No stored hash depends on them, so they may be changed freely.

#[rustfmt::skip]
pub(crate) const ERRORS: &[&str] = &[
    "page not found", "could not be found", "cannot be found", "can't be found", "page does not exist",
    "page doesn't exist", "no longer available", "access denied", "something went wrong", "service unavailable",
    "temporarily unavailable", "you are human", "you are not a robot", "not available in your",
    "nem található", "nincs ilyen oldal", "seite nicht gefunden", "nicht mehr verfügbar", "page introuvable",
    "n'existe plus", "página no encontrada", "página não encontrada", "pagina non trovata",
    "pagina niet gevonden", "nie znaleziono strony", "страница не найдена", "页面不存在", "ページが見つかりません",
];

/// These also appear in any login box, so they are weak evidence.
#[rustfmt::skip]
pub const LOGINS: &[&str] = &[
    "please log in", "please sign in", "log in to", "sign in to", "jelentkezzen be", "jelentkezz be",
    "melden sie sich an", "connectez-vous", "请登录",
];

#[rustfmt::skip]
pub(crate) const PAYWALLS: &[&str] = &[
    "to continue reading", "to keep reading", "to read the full", "to read the rest", "subscribers only",
    "for subscribers", "already a subscriber", "subscribe to continue", "subscribe to read",
    "log in to continue", "sign in to continue", "log in to read", "sign in to read", "register to continue",
    "előfizetőknek", "fizessen elő", "um weiterzulesen", "für abonnenten", "réservé aux abonnés",
    "réservée aux abonnés", "para seguir leyendo", "para suscriptores", "para assinantes",
    "riservato agli abbonati", "voor abonnees", "для подписчиков", "有料会員",
];

/// These mark an editor's notice, which is an edit.
#[rustfmt::skip]
pub(crate) const RETRACTIONS: &[&str] = &[
    "retract", "withdrawn", "correction", "earlier version", "editor's note", "editorial standards",
    "helyreigazít", "visszavon", "richtigstellung", "zurückgezogen", "rectifica",
];

/// These show that a password field is the page's main purpose.
pub(crate) const CREDENTIALS: &[&str] = &["password", "log in", "login", "sign in"];
const STATUS_CODES: [&str; 7] = ["401", "403", "404", "410", "500", "502", "503"];
/// Words that may surround a status code in a heading.
const STATUS_WORDS: &str = "http status code error oops page file not found unauthorized forbidden gone \
    internal server bad gateway service unavailable hiba fehler erreur errore erro fout błąd ошибка";
pub(crate) const SENTENCE_ENDS: [char; 6] = ['.', '?', '!', '。', '।', '۔'];
pub(crate) const ASKS_FOR_PASSWORD: &str = "it asks for a password";
pub(crate) const DECLARES_PAYWALL: &str = "it declares a paywall";

/// The first phrase of `lists` that is in `text`, unless it is in `but_not_in` too.
pub(crate) fn phrase_in(lists: &[&[&'static str]], text: &str, but_not_in: &str) -> Option<&'static str> {
    let [text, old] = [text, but_not_in].map(|text| text.to_lowercase().replace('’', "'"));
    lists.iter().copied().flatten().copied().find(|phrase| text.contains(phrase) && !old.contains(phrase))
}

/// The status that a title or heading names, as "Error 404 | Courier" does and "500 march on" does not.
pub fn status_in(heading: &str) -> Option<&'static str> {
    let heading = heading.to_lowercase().replace(" - ", "|");
    heading.split(['|', '–', '—', '·']).find_map(|part| {
        let words =
            |text| str::split(text, |each: char| !each.is_alphanumeric()).filter(|word| !word.is_empty());
        // "404: any words" is a status, and "Death toll: 404" is not.
        [part, part.split(": ").next().unwrap_or(part)].into_iter().find_map(|part| {
            let mut others = words(part).filter(|word| !STATUS_WORDS.split(' ').any(|known| known == *word));
            let only = others.next().filter(|_| others.next().is_none())?;
            STATUS_CODES.into_iter().find(|code| *code == only)
        })
    })
}

pub(crate) fn says(phrase: &str) -> String {
    format!("it says \"{phrase}\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_a_status_only_alone_or_among_the_words_of_an_error() {
        for heading in ["404", "Error: 404", "404 Not Found", "Courier | 404 - Ei löydy", "404: Ei löydy"] {
            assert_eq!(status_in(heading), Some("404"), "{heading}");
        }
        for heading in ["500 march on the town hall", "Death toll: 404", "500-strong crowd", "1,500", "Error"]
        {
            assert_eq!(status_in(heading), None, "{heading}");
        }
    }
}
