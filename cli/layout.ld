/* Linux maps a program's code in large pieces, so unused code counts as memory if it lies beside used code.
   This keeps each optional feature's code together, and apart from the engine's. A pattern that matches too much or
   too little costs memory and nothing else. */
SECTIONS {
  .text.features : ALIGN(64) {
    /* Sorting more than a few items */
    *(.text.*sort6stable5drift* .text.*driftsort* .text.*quicksort* .text.*heapsort* .text.*ipnsort* .text.*sort6stable5merge*)
    *(.text.*smallsort*small_sort* .text.*smallsort*sort?_stable* .text.*bidirectional_merge* .text.*sort6shared5pivot*)
    /* The command line */
    *(.text.*stackwire8dispatch* .text.*stackwire_config10deployment* .text.*stackwire_config..deployment..*)
    *(.text.*clap_* .text.*stackwire4args* .text.*stackwire..args..* .text.*stackwire8commands* .text.*stackwire..commands..*)
    *(.text.*stackwire4draw* .text.*stackwire..draw..* .text.*stackwire6follow* .text.*stackwire..follow..*)
    *(.text.*stackwire8terminal* .text.*stackwire7context* .text.*annotate_snippets* .text.*similar* .text.*7console*)
    /* Runs and their store */
    *(.text.*stackwire4runs* .text.*stackwire..runs..* .text.*stackwire4view* .text.*stackwire..view..*)
    *(.text.*stackwire6client* .text.*stackwire..client..* .text.*stackwire5proto2v1* .text.*stackwire..proto..v1..*)
    *(.text.*stackwire_store* .text.*rusqlite*)
    *sqlite3.o(.text .text.*)
    *(.text.*postgres*)
    /* Serving, recording and tracing */
    *(.text.*stackwire5serve* .text.*stackwire..serve..* .text.*stackwire3web* .text.*stackwire..web..* .text.*prometheus*)
    *(.text.*stackwire9recording* .text.*stackwire..recording..* .text.*prost_reflect* .text.*opentelemetry*)
    *(.text.*tracing_subscriber* .text.*serde_value*)
    /* Installing and migrating */
    *(.text.*stackwire9migration* .text.*stackwire..migration..*)
    *(.text.*stackwire_packages7install* .text.*stackwire_packages..install..* .text.*reqwest* .text.*hyper_util6client*)
    *(.text.*3url* .text.*idna* .text.*icu_* .text.*3zip* .text.*zip..* .text.*3tar* .text.*zlib_rs* .text.*flate2*)
    /* Cryptography */
    *(.text.*stackwire_engine12provisioners* .text.*data_encoding* .text.*3pgp* .text.*pgp..* .text.*russh* .text.*ssh_* .text.*crypto_bigint* .text.*num_bigint* .text.*3rsa*)
    *(.text.*curve25519* .text.*ed25519* .text.*ed448* .text.*cx448* .text.*_ZN3der* .text.*$LT$der..* .text.*p256* .text.*p384* .text.*p521* .text.*k256* .text.*elliptic_curve* .text.*primeorder*)
    *(.text.*ecdsa* .text.*3aes* .text.*aes..* .text.*cipher* .text.*blowfish* .text.*argon2* .text.*blake2* .text.*ripemd* .text.*sha1*)
    *(.text.*rustls* .text.*webpki* .text.*rcgen* .text.*aws_lc*)
    *libaws_lc_sys*:*(.text .text.*)
    /* Large parts of single functions */
    *(.text.*regex* .text.*aho_corasick* .text.*encoding_rs* .text.*globset* .text.*yaml* .text.*gimli* .text.*addr2line* .text.*demangle*)
  }
} INSERT AFTER .text;
