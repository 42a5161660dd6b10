//! What the name and the value of a field say of it.

use percent_encoding::percent_decode;

/// The endings of a password's name, once all but its letters are dropped.
const PASSWORD_ENDINGS: [&str; 25] = [
    "password",
    "passwd",
    "passwrd",
    "pwd",
    "psw",
    "pswd",
    "pword",
    "passphrase",
    "passcode",
    "passwort",
    "kennwort",
    "motdepasse",
    "contrasena",
    "contraseña",
    "senha",
    "wachtwoord",
    "lösenord",
    "losenord",
    "salasana",
    "adgangskode",
    "hasło",
    "пароль",
    "密码",
    "パスワード",
    "clientsecret",
];
/// Words that end a password's name, but have other meanings too.
const DOUBTFUL_WORDS: [&str; 10] =
    ["pass", "pw", "pin", "mdp", "otp", "clave", "parola", "haslo", "credential", "credentials"];
/// After one of these, a doubtful word means a password.
const QUALIFIERS: [&str; 12] =
    ["txt", "tb", "input", "login", "user", "admin", "auth", "account", "new", "old", "current", "confirm"];
/// A name with such a start asks for a page about passwords.
const REQUESTS: [&str; 7] = ["forgot", "lost", "reset", "recover", "change", "show", "remember"];
const USER_ENDINGS: [&str; 12] = [
    "user",
    "username",
    "uname",
    "login",
    "loginname",
    "email",
    "benutzer",
    "benutzername",
    "usuario",
    "utilisateur",
    "identifiant",
    "gebruikersnaam",
];
/// Values that switch something on or off.
const FLAGS: [&str; 9] = ["", "true", "false", "yes", "no", "on", "off", "null", "undefined"];
const SHORTEST_PASSWORD_BYTES: usize = 6;
/// A value of this length counts as a secret, whatever its characters.
pub(crate) const TOKEN_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Password {
    No,
    Doubtful,
    Yes,
}

/// A field's name, in lower case.
pub(crate) struct Name {
    pub letters: String,
    last_word_at: usize,
}

impl Name {
    pub fn new(name: &[u8]) -> Self {
        let (mut letters, mut last_word_at, mut before) = (String::new(), 0, ' ');
        for letter in percent_decode(name).decode_utf8_lossy().chars() {
            if letter.is_alphabetic() {
                if !before.is_alphabetic() || (before.is_lowercase() && letter.is_uppercase()) {
                    last_word_at = letters.len();
                }
                letters.extend(letter.to_lowercase());
            }
            before = letter;
        }
        Self { letters, last_word_at }
    }

    pub fn last_word(&self) -> &str {
        &self.letters[self.last_word_at..]
    }

    pub fn is_of_user(&self) -> bool {
        USER_ENDINGS.iter().any(|ending| self.letters.ends_with(ending))
    }

    pub fn with_value(&self, value: &[u8]) -> Password {
        let (letters, is_word) = (&self.letters, value.iter().all(u8::is_ascii_lowercase));
        let is_qualified = |word: &&str| {
            letters.strip_suffix(word).is_some_and(|start| QUALIFIERS.iter().any(|it| start.ends_with(it)))
        };
        if is_flag(value) || (letters == "pw" && is_width(value)) {
            Password::No
        } else if PASSWORD_ENDINGS.iter().any(|ending| letters.ends_with(ending)) {
            let is_request = is_word && REQUESTS.iter().any(|start| letters.starts_with(start));
            if is_request { Password::Doubtful } else { Password::Yes }
        } else if letters == "pw" || DOUBTFUL_WORDS.iter().any(is_qualified) {
            Password::Yes
        } else if DOUBTFUL_WORDS.contains(&self.last_word()) {
            Password::Doubtful
        } else {
            Password::No
        }
    }
}

pub(crate) fn is_flag(value: &[u8]) -> bool {
    matches!(value, [b'0'..=b'9']) || FLAGS.iter().any(|flag| value.eq_ignore_ascii_case(flag.as_bytes()))
}

fn is_width(value: &[u8]) -> bool {
    let number = value.strip_suffix(b"px").unwrap_or(value);
    number.split(|byte| *byte == b'.').all(|it| it.len() <= 4 && it.iter().all(u8::is_ascii_digit))
}

/// Whether a value has a part that mixes letters with digits or signs, as no word or number does.
pub(crate) fn is_mixed(value: &[u8]) -> bool {
    value.split(|byte| b"-_+., ".contains(byte)).any(|part| {
        part.len() >= SHORTEST_PASSWORD_BYTES
            && part.iter().any(u8::is_ascii_alphabetic)
            && part.iter().any(|byte| byte.is_ascii_digit() || b"!#$%&*?@^~".contains(byte))
    })
}

/// Whether a value looks like a password or a token.
pub(crate) fn looks_secret(value: &[u8]) -> bool {
    is_mixed(value) || (value.len() >= TOKEN_BYTES && !value.iter().any(|byte| b" +".contains(byte)))
}
