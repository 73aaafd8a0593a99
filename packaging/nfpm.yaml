# Sources are relative to the tree that packaging/dist lays out.
name: tenon
arch: ${ARCH}
version: ${VERSION}
release: 1
section: admin
priority: optional
maintainer: The Tenon project <tenon-project@users.noreply.github.com>
homepage: https://github.com/tenon-project/tenon
license: Apache-2.0
description: |-
  Sandbox and audit log for AI agents
  Tenon confines AI agents and the tools that they run, under a policy that an
  organisation signs, and keeps a record that an outsider can verify.
recommends: [ca-certificates, dbus]

deb:
  triggers:
    interest_noawait: [/etc/apparmor.d/abi]

rpm:
  buildhost: localhost
  group: System/Daemons

overrides:
  deb:
    suggests: [openssh-client]
    scripts: {postinstall: deb/postinst, preremove: deb/prerm, postremove: deb/postrm}
  rpm:
    suggests: [openssh-clients]
    scripts: {postinstall: rpm/post, preremove: rpm/preun, postremove: rpm/postun}

# This comes last: packaging/dist adds the rpm's documents, for which nfpm takes no pattern.
contents:
  - {src: usr/bin/*, dst: /usr/bin/}
  - {src: usr/lib/systemd/system/*, dst: /usr/lib/systemd/system/}
  - {src: usr/lib/sysusers.d/*, dst: /usr/lib/sysusers.d/}
  - {src: usr/share/tenon, dst: /usr/share/tenon, type: tree}
  - {src: usr/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/}
  - {src: usr/share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/}

  - {packager: deb, src: usr/share/man, dst: /usr/share/man, type: tree}
  - {packager: deb, src: usr/share/doc/tenon/*, dst: /usr/share/doc/tenon/}
  - {packager: deb, src: usr/share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/}
  - {packager: deb, src: NOTICES, dst: /usr/share/doc/tenon/NOTICES}
  - {packager: deb, src: changelog.Debian.gz, dst: /usr/share/doc/tenon/changelog.Debian.gz}
  - {packager: deb, src: deb/copyright, dst: /usr/share/doc/tenon/copyright}
  - {packager: deb, src: deb/lintian-overrides, dst: /usr/share/lintian/overrides/tenon}

  - {packager: rpm, dst: /usr/share/doc/tenon, type: dir}
  - {packager: rpm, src: usr/share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/}
  - {packager: rpm, dst: /usr/share/licenses/tenon, type: dir}
  - {packager: rpm, src: LICENSE, dst: /usr/share/licenses/tenon/LICENSE, type: license}
  - {packager: rpm, src: NOTICES, dst: /usr/share/licenses/tenon/NOTICES, type: license}
