//! The grammar's words. No English noun or adjective starts with a vowel, so the article is always
//! `a`.

use Gender::{Feminine, Masculine, Neuter};

/// The grammatical gender of a German noun.
pub enum Gender {
    Masculine,
    Feminine,
    Neuter,
}

/// A noun has its gender, and its singular and plural in English and then in German.
pub type Noun = (Gender, [&'static str; 4]);

pub const PEOPLE: [Noun; 9] = [
    (Masculine, ["teacher", "teachers", "Lehrer", "Lehrer"]),
    (Masculine, ["man", "men", "Mann", "Männer"]),
    (Masculine, ["doctor", "doctors", "Arzt", "Ärzte"]),
    (Masculine, ["king", "kings", "König", "Könige"]),
    (Feminine, ["woman", "women", "Frau", "Frauen"]),
    (Feminine, ["sister", "sisters", "Schwester", "Schwestern"]),
    (Feminine, ["queen", "queens", "Königin", "Königinnen"]),
    (Neuter, ["child", "children", "Kind", "Kinder"]),
    (Neuter, ["girl", "girls", "Mädchen", "Mädchen"]),
];

pub const THINGS: [Noun; 12] = [
    (Masculine, ["table", "tables", "Tisch", "Tische"]),
    (Masculine, ["chair", "chairs", "Stuhl", "Stühle"]),
    (Masculine, ["dog", "dogs", "Hund", "Hunde"]),
    (Masculine, ["hat", "hats", "Hut", "Hüte"]),
    (Feminine, ["lamp", "lamps", "Lampe", "Lampen"]),
    (Feminine, ["cat", "cats", "Katze", "Katzen"]),
    (Feminine, ["bag", "bags", "Tasche", "Taschen"]),
    (Feminine, ["clock", "clocks", "Uhr", "Uhren"]),
    (Neuter, ["book", "books", "Buch", "Bücher"]),
    (Neuter, ["house", "houses", "Haus", "Häuser"]),
    (Neuter, ["horse", "horses", "Pferd", "Pferde"]),
    (Neuter, ["picture", "pictures", "Bild", "Bilder"]),
];

/// A verb has its base form, third person and participle, in English and then in German.
pub const VERBS: [[&str; 6]; 8] = [
    ["buy", "buys", "bought", "kaufen", "kauft", "gekauft"],
    ["sell", "sells", "sold", "verkaufen", "verkauft", "verkauft"],
    ["see", "sees", "seen", "sehen", "sieht", "gesehen"],
    ["find", "finds", "found", "finden", "findet", "gefunden"],
    ["paint", "paints", "painted", "malen", "malt", "gemalt"],
    ["lose", "loses", "lost", "verlieren", "verliert", "verloren"],
    ["take", "takes", "taken", "nehmen", "nimmt", "genommen"],
    [
        "forget",
        "forgets",
        "forgotten",
        "vergessen",
        "vergisst",
        "vergessen",
    ],
];

/// A modal verb has its English form, and its German singular and plural.
pub const MODALS: [[&str; 3]; 3] = [
    ["can", "kann", "können"],
    ["must", "muss", "müssen"],
    ["will", "wird", "werden"],
];

/// An adjective has its English form, and its German stem.
pub const ADJECTIVES: [[&str; 2]; 6] = [
    ["small", "klein"],
    ["big", "groß"],
    ["new", "neu"],
    ["good", "gut"],
    ["beautiful", "schön"],
    ["famous", "berühmt"],
];

pub const CONJUNCTIONS: [[&str; 2]; 3] =
    [["because", "weil"], ["although", "obwohl"], ["if", "wenn"]];

pub const WEEKDAYS: [[&str; 2]; 7] = [
    ["Monday", "Montag"],
    ["Tuesday", "Dienstag"],
    ["Wednesday", "Mittwoch"],
    ["Thursday", "Donnerstag"],
    ["Friday", "Freitag"],
    ["Saturday", "Samstag"],
    ["Sunday", "Sonntag"],
];

pub const MONTHS: [[&str; 2]; 12] = [
    ["January", "Januar"],
    ["February", "Februar"],
    ["March", "März"],
    ["April", "April"],
    ["May", "Mai"],
    ["June", "Juni"],
    ["July", "Juli"],
    ["August", "August"],
    ["September", "September"],
    ["October", "Oktober"],
    ["November", "November"],
    ["December", "Dezember"],
];
