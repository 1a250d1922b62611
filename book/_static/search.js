// Search by section, with summaries. Sphinx's own ranks whole pages and fetches each for its
// summary, which a site opened from disk may not do. SECTIONS is written by runner/search.py.
document.addEventListener("DOMContentLoaded", () => {
  const WORD = /[\p{L}\p{N}]+(?:[-_.][\p{L}\p{N}]+)*/gu;
  const ASKING = ["what", "which", "why", "how", "when", "do", "does", "i", "my", "can", "should", "mean"];
  const stemmer = new Stemmer();
  const stems = new Map();
  const stem = (word) => {
    // "R²" is "r2", "Pólya" is "polya", and "regularised" is "regularized".
    const plain = word.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
    if (!stems.has(plain)) stems.set(plain, stemmer.stemWord(plain.replace(/is(?=e|ing|ation)/, "iz")));
    return stems.get(plain);
  };
  // "R-hat" and "r_hat" are found by "rhat", and by their parts.
  const forms = (word) => {
    const parts = word.split(/[-_.]/);
    return [...new Set([parts.join(""), ...parts].map(stem))];
  };
  const words = (text) => text.match(WORD) ?? [];
  const whole = (text) => stem(words(text.replace(/^sk\./, "")).join("").replace(/[-_.]/g, ""));

  function score(section, names, terms) {
    const [heading, text, code] = [section.heading, section.text, section.code].map((each) =>
      words(each).flatMap(forms),
    );
    const count = (among, term) => among.filter((each) => each === term).length;
    const weight = (term) =>
      10 * heading.includes(term) + Math.log2(1 + 2 * count(text, term) + code.includes(term));
    const weights = terms.map(([joined, ...parts]) =>
      Math.max(weight(joined), parts.length ? Math.min(...parts.map(weight)) / 2 : 0),
    );
    const defines = [section.heading, ...section.defines].some((name) => names.includes(whole(name)));
    if (!defines && weights.includes(0)) return 0;
    const inGlossary = section.url.includes("glossary");
    const points = weights.reduce((a, b) => a + b) + (defines ? 20 + 40 * inGlossary : 0);
    return /bibliography|#references/.test(section.url) ? points / 100 : points;
  }

  function summary(section, terms) {
    const wanted = (word) => forms(word).some((form) => terms.flat().includes(form));
    const first = (text) => [...text.matchAll(WORD)].find(([word]) => wanted(word))?.index;
    const titled = first([section.heading, ...section.defines].join(" ")) !== undefined;
    const text = titled || first(section.text) !== undefined ? section.text : section.code;
    const at = titled ? 0 : first(text) ?? 0;
    const start = at < 90 ? 0 : text.lastIndexOf(" ", at - 60) + 1;
    const end = text.indexOf(" ", start + 220);
    const excerpt = (start ? "… " : "") + (end < 0 ? text.slice(start) : `${text.slice(start, end)} …`);
    const paragraph = Object.assign(document.createElement("p"), { className: "context" });
    excerpt.split(new RegExp(`(${WORD.source})`, "u")).forEach((piece, i) => {
      const mark = i % 2 && wanted(piece) && document.createElement("mark");
      paragraph.append(mark ? Object.assign(mark, { textContent: piece }) : piece);
    });
    return paragraph;
  }

  Search.query = (query) => {
    const ignored = new Set([...stopwords, ...ASKING]);
    const telling = words(query).filter((word) => !ignored.has(word.toLowerCase()));
    const terms = (telling.length ? telling : words(query)).map(forms);
    const names = [query, telling.join(" ")].map(whole);
    const found = (terms.length ? SECTIONS : [])
      .map((section) => [score(section, names, terms), section])
      .filter(([points]) => points > 0)
      .sort(([a], [b]) => b - a);
    for (const [, section] of found) {
      const textContent = [...new Set([section.page, section.heading])].join(" › ");
      const link = Object.assign(document.createElement("a"), { href: section.url, textContent });
      Search.output.appendChild(document.createElement("li")).append(link, summary(section, terms));
    }
    Search.stopPulse();
    Search.title.textContent = "Results";
    Search.status.textContent = found.length
      ? `${found.length} ${found.length > 1 ? "sections match" : "section matches"}.`
      : "No section has all of these words. Try fewer, or check their spelling.";
  };
});
