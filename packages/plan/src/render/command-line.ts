const PLAIN_WORD = /^[\w@%+=:,./-]+$/;
const PLAIN_IN_VARIABLE = /^[\w@%+=:,./<*-]+$/;

/** Stands for the words in an environment variable that was written with joinWords. */
export interface WordsOf {
  readonly wordsOf: string;
}

/** The value of an `Exec...=` setting. Each string reaches the program as one argument, exactly as given. */
export function renderCommand(words: readonly (string | WordsOf)[]): string {
  return words.map((word) => (typeof word === "string" ? execWord(word) : `$${word.wordsOf}`)).join(" ");
}

/** Joins arguments so that systemd splits `$NAME` back into them. It honours quotes there, and expands nothing. */
export function joinWords(words: readonly string[]): string {
  return words.map((word) => (PLAIN_IN_VARIABLE.test(word) ? word : quote(word))).join(" ");
}

function execWord(word: string): string {
  return quote(word)
    .replace(/[$%]/g, "$&$&")
    .replace(/\p{Cc}/gu, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function quote(word: string): string {
  return PLAIN_WORD.test(word) ? word : `"${word.replace(/["\\]/g, "\\$&")}"`;
}
