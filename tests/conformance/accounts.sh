# shellcheck shell=bash
# sacctmgr and sreport. ./run defines the helpers.

#: accounts-add-list-delete
m() { sacctmgr -i "$@"; echo "$?"; }
m add account Sci Description='Science Dept' Organization=Uni
m add account phys,chem parent=sci
m add account sci
m add user daemon defaultaccount=chem
m add user daemon account=phys | grep -v 'Non Default'
sacctmgr list account withassoc chem; sacctmgr -p list account sci,phys
sacctmgr list assoc tree account=sci withsubaccounts format=account,user,parentname,cluster,qos,share
sacctmgr list assoc user=daemon account=phys
sacctmgr -n -s list user daemon format=account%30 | sort
sacctmgr -nP show users withassoc format=account,qos where user=daemon cluster=peer | sort
m modify user daemon set defaultaccount=phys; sacctmgr -P list user daemon format=user,defaultaccount,admin
m modify account sci set description=new
m modify account chem set parent=phys
m modify account chem set parent=nope
m modify account chem
m delete user daemon account=chem
m delete user daemon
m delete user daemon
m delete account
for account in chem phys sci; do m delete account $account; done

#: accounts-reports-of-an-empty-period
for report in 'cluster utilization' 'cluster AccountUtilizationByUser' 'cluster UserUtilizationByAccount' 'user top' \
    'reservation utilization' 'job sizesbyaccount grouping=2,8'; do
    sreport -p -t hours $report start=2020-01-01T10:40 end=2020-01-03
done
sreport cluster; sreport foo; echo $?
