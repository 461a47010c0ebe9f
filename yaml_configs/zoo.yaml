# What tools/release/build_zoo.py publishes. `folder` holds the domain's train, valid and test files.
en-de/base:
  backbone: google-t5/t5-small
  folder: data/de-en/news
  summary: The bare t5-small, for general text.
  credit: >-
    t5-small is by Raffel et al. (2020). The routing profile and the shortlist are counts from news
    of the WMT organisers and their translators, and of Global Voices.
  terms: >-
    t5-small is under Apache-2.0. For the counted news, unclear: the copies used state no licence,
    and WMT data is commonly reported as free for research.
en-de/law:
  config: yaml_configs/en-de-law.yaml
  folder: data/de-en/law
  summary: Legislation of the European Union.
  credit: >-
    The European Union (JRC-Acquis and the GDPR); Steinberger et al. (2006); OPUS; test and valid
    sets from Aharoni and Goldberg (2020).
  terms: >-
    The copies used state no licence. EU legal texts are commonly reported as reusable with
    attribution (Decision 2011/833/EU); we have not confirmed that with the publisher.
en-de/medical:
  config: yaml_configs/en-de-medical.yaml
  folder: data/de-en/medical
  summary: Medicine leaflets and product information.
  credit: >-
    The European Medicines Agency; OPUS; the WMT biomedical task; Zhan et al. (2021); test and valid
    sets from Aharoni and Goldberg (2020).
  terms: Unclear. The copies used state no licence.
en-de/it:
  config: yaml_configs/en-de-it.yaml
  folder: data/de-en/it
  summary: Software interfaces and handbooks.
  credit: The authors and German translation team of KDE 4.13.
  terms: >-
    Unclear for a trained model. Each catalog has its program's licence, mostly GPL-2+ or LGPL-2+.
en-de/bible:
  config: yaml_configs/en-de-bible.yaml
  folder: data/de-en/bible
  summary: Scripture, in the German of the Elberfelder Bible of 1905.
  credit: The Elberfelder translators; the World English Bible (eBible.org).
  terms: >-
    The German is in the public domain. The English is commonly reported as public domain; the copy
    used grants no licence of its own.
de-en/general:
  config: yaml_configs/de-en-general.yaml
  folder: data/de-en/news
  also_test: [data/de-en/conversation, data/de-en/law, data/de-en/medical, data/de-en/it]
  summary: General text, in a direction that t5-small never learnt. Made for the quality filter.
  credit: >-
    The WMT organisers and their translators; Global Voices; the Tatoeba contributors and Tiedemann
    (2020); the authors and translators of KDE and of The Battle for Wesnoth; the European Union
    and Steinberger et al. (2006); the European Medicines Agency, the WMT biomedical task and Zhan
    et al. (2021); the Elberfelder translators and the World English Bible; opensubtitles.org and
    Lison and Tiedemann (2016); OPUS; test sets from Aharoni and Goldberg (2020).
  terms: >-
    Unclear for a trained model. The copies of the news, conversation, law, medical and subtitle
    text state no licence; the KDE and Wesnoth text is mostly under GPL-2+ or LGPL-2+. The news
    includes the WMT test sets of 2008 to 2012, 2015, 2016 and 2018 to 2020: do not score on those.
