---
- name: Require a source
  ansible.builtin.fail:
    msg: Set batchyard_runtime_wheel, batchyard_runtime_wheelhouse, or both.
  when: batchyard_runtime_wheel == '' and batchyard_runtime_wheelhouse == ''

- name: Install Python
  ansible.builtin.import_tasks: ../../batchyard/tasks/packages.yml
  vars:
    batchyard_packages: "{{ batchyard_runtime_packages }}"

- name: Copy the wheel
  ansible.builtin.copy:
    src: "{{ batchyard_runtime_wheel }}"
    dest: "{{ batchyard_runtime_release }}/"
    mode: "0644"
    directory_mode: "0755"
  when: batchyard_runtime_wheel != ''

# Not the pip module, which wants a pip in each environment: seconds on every host.
- name: Make the environment
  ansible.builtin.shell:
    cmd: |
      set -e
      umask 022
      cd /
      release={{ batchyard_runtime_release | quote }}
      {{ batchyard_runtime_python | quote }} -m venv --without-pip "$release"
      {{ batchyard_runtime_python | quote }} -m pip --python "$release/bin/python" install \
        --quiet --force-reinstall --no-compile --no-cache-dir --disable-pip-version-check \
        {{ (batchyard_runtime_source + [batchyard_runtime_wanted] + batchyard_runtime_plugins) | map('quote') | join(' ') }}
      {{ batchyard_runtime_helper }} releases.finish
    stdin: "{{ {'marker': batchyard_runtime_release ~ '/.complete'} | to_json }}"
    creates: "{{ batchyard_runtime_release }}/.complete"
  vars:
    batchyard_runtime_source: "{{ ['--no-index', '--find-links', batchyard_runtime_wheelhouse] if batchyard_runtime_wheelhouse else [] }}"
    batchyard_runtime_wanted: >-
      {{ batchyard_runtime_release ~ '/' ~ batchyard_runtime_wheel | basename ~ '[postgres,mysql]' if batchyard_runtime_wheel
         else 'batchyard[postgres,mysql]==' ~ batchyard_runtime_version }}
