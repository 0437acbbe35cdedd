//! Whole numbers as the world's programs and spreadsheets spell them.

use crate::Dice;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    Padded,
    Thousands,
    Lakhs,
    Decimal,
    ThousandsAndDecimal,
    Exponent,
    Text,
    Formula,
}

/// One file's way with numbers.
pub struct Spelling {
    form: Form,
    decimal: char,
    group: char,
    minus: char,
    is_full_width: bool,
    /// The most group marks in any number so far.
    most_marks: usize,
}

impl Spelling {
    pub fn choose(dice: &mut Dice<'_>) -> Self {
        use Form::*;
        let forms = [
            Plain,
            Padded,
            Thousands,
            Lakhs,
            Decimal,
            ThousandsAndDecimal,
            Exponent,
            Text,
            Formula,
        ];
        let (form, (decimal, other)) = (dice.pick(&forms), dice.pick(&[('.', ','), (',', '.')]));
        let group = dice.pick(&[other, other, other, ' ', '\u{a0}', '\u{202f}', '\'', '’', '_']);
        let (minus, is_full_width) = (dice.pick(&['-', '−']), dice.one_in(8));
        Self { form, decimal, group, minus, is_full_width, most_marks: 0 }
    }

    pub fn spell(&mut self, number: i128) -> String {
        let sign = if number < 0 { self.minus.to_string() } else { String::new() };
        let (digits, decimal) = (number.unsigned_abs().to_string(), self.decimal);
        let fits_a_double = number.unsigned_abs() < 1 << 53;
        let text = match self.form {
            Form::Padded if number >= 0 => format!("+00{digits}"),
            Form::Thousands => sign + &self.grouped(&digits, 3),
            Form::Lakhs => sign + &self.grouped(&digits, 2),
            Form::Decimal if fits_a_double => format!("{sign}{digits}{decimal}0"),
            Form::ThousandsAndDecimal if fits_a_double => {
                format!("{sign}{}{decimal}00", self.grouped(&digits, 3))
            }
            Form::Exponent if fits_a_double => {
                let (first, rest) = digits.split_at(1);
                format!("{sign}{first}{decimal}{rest}0E+{:02}", rest.len())
            }
            Form::Text => format!("'{sign}{digits}"),
            Form::Formula => format!("=\"{sign}{digits}\""),
            _ => sign + &digits,
        };
        let widen = |c: char| match c {
            '!'..='~' if self.is_full_width => char::from_u32(c as u32 + 0xfee0).unwrap(),
            _ => c,
        };
        text.chars().map(widen).collect()
    }

    /// The last group has three digits, and the others `width`.
    fn grouped(&mut self, digits: &str, width: usize) -> String {
        let mut text = digits.to_owned();
        let places = (3..digits.len()).step_by(width);
        self.most_marks = self.most_marks.max(places.len());
        places.for_each(|behind| text.insert(digits.len() - behind, self.group));
        text
    }

    /// Whether some number has a mark that may start a fraction, and nothing shows that it does not.
    pub fn is_ambiguous(&self, separator: char) -> bool {
        let is_doubtful = self.group == '.' || (self.group == ',' && separator != ',');
        is_doubtful && self.most_marks == 1 && self.form != Form::ThousandsAndDecimal
    }
}
